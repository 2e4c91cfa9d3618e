"""Three Gaussians for three pairs of points."""

from pyspark import SparkContext

from shoal.mllib.clustering import GaussianMixture

sc = SparkContext.getOrCreate()
rows = [[-0.1, -0.05], [-0.01, -0.1], [0.9, 0.8], [0.75, 0.935], [-0.83, -0.68], [-0.91, -0.76]]
points = sc.parallelize(rows, 2)

model = GaussianMixture.train(points, 3, convergenceTol=0.0001, maxIterations=50, seed=10)

labels = model.predict(points).collect()
print("groups:", sorted([row for row in range(6) if labels[row] == label] for label in set(labels)))
print("every row is above 0.97:", model.predictSoft(points).map(max).min() > 0.97)
