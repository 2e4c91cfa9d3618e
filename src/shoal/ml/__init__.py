"""`pyspark.ml`, with clustering and classification fitted by shoal. Everything else is PySpark's own."""

from shoal.dropin.passthrough import missing_names
from shoal.ml.export import save_for_spark as save_for_spark

__getattr__ = missing_names(__name__)
