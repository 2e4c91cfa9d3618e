"""`pyspark.ml.classification`, whose documentation describes the Params."""

from shoal.dropin.passthrough import missing_names
from shoal.ml.bayes_stages import NaiveBayes as NaiveBayes
from shoal.ml.bayes_stages import NaiveBayesModel as NaiveBayesModel
from shoal.ml.linear_stages import LinearSVC as LinearSVC
from shoal.ml.linear_stages import LinearSVCModel as LinearSVCModel
from shoal.ml.linear_stages import LogisticRegression as LogisticRegression
from shoal.ml.linear_stages import LogisticRegressionModel as LogisticRegressionModel
from shoal.ml.tree_stages import DecisionTreeClassificationModel as DecisionTreeClassificationModel
from shoal.ml.tree_stages import DecisionTreeClassifier as DecisionTreeClassifier
from shoal.ml.tree_stages import RandomForestClassificationModel as RandomForestClassificationModel
from shoal.ml.tree_stages import RandomForestClassifier as RandomForestClassifier

__getattr__ = missing_names(__name__)
