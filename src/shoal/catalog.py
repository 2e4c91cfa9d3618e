"""Where each estimator lives. These are the only classes that a model file can name."""

ESTIMATORS = {
    "KMeans": "shoal.cluster.kmeans.estimator",
    "BisectingKMeans": "shoal.cluster.bisecting.estimator",
    "GaussianMixture": "shoal.cluster.mixture.estimator",
    "FuzzyCMeans": "shoal.cluster.fuzzy.estimator",
    "SpectralClustering": "shoal.cluster.spectral.estimator",
    "PowerIterationClustering": "shoal.cluster.power.estimator",
    "LogisticRegression": "shoal.classify.linear.logistic",
    "LinearSVC": "shoal.classify.linear.svm",
    "GaussianNB": "shoal.classify.bayes.gaussian",
    "MultinomialNB": "shoal.classify.bayes.counts",
    "BernoulliNB": "shoal.classify.bayes.counts",
    "DecisionTreeClassifier": "shoal.classify.trees.tree",
    "RandomForestClassifier": "shoal.classify.trees.forest",
}
