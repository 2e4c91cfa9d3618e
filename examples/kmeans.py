"""Two clusters in four points."""

from pyspark import SparkContext

from shoal.mllib.clustering import KMeans

sc = SparkContext.getOrCreate()
points = sc.parallelize([[0.0, 0.0], [1.0, 1.0], [9.0, 8.0], [8.0, 9.0]])

model = KMeans.train(points, 2, maxIterations=10, seed=50)

print("centres:", sorted(center.tolist() for center in model.clusterCenters))
print("cost:", round(model.computeCost(points), 6))
