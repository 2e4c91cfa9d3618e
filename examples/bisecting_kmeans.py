"""Four clusters by splitting in two, level by level."""

from pyspark import SparkContext

from shoal.mllib.clustering import BisectingKMeans

sc = SparkContext.getOrCreate()
points = sc.parallelize([[0, 0], [1, 1], [9, 8], [8, 9], [5, 4], [4, 5], [3, 4], [4, 2]])

model = BisectingKMeans.train(points, k=4, maxIterations=20)

print("centres:", sorted(center.tolist() for center in model.clusterCenters))
print("cost:", round(model.computeCost(points), 6))
