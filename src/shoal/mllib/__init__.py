"""`pyspark.mllib`, with clustering and classification fitted by shoal. Everything else is PySpark's own."""

from shoal.dropin.passthrough import missing_names

__getattr__ = missing_names(__name__)
