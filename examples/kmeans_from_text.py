"""k-means on a file of numbers with spaces between them, and a model that is saved and loaded."""

import tempfile
from pathlib import Path

from pyspark import SparkContext

from shoal.mllib.clustering import KMeans, KMeansModel

sc = SparkContext.getOrCreate()
lines = sc.textFile(str(Path(__file__).with_name("points.txt")))
points = lines.map(lambda line: [float(number) for number in line.split()])

with tempfile.TemporaryDirectory() as folder:
    KMeans.train(points, 2, maxIterations=10, seed=1).save(sc, f"{folder}/model")
    model = KMeansModel.load(sc, f"{folder}/model")

print("centres:", sorted([round(float(value), 6) for value in center] for center in model.clusterCenters))
print("cost:", round(model.computeCost(points), 6))
