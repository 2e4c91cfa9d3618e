"""Two circles, one inside the other, from the similarities of their points."""

import cmath
import math
from itertools import combinations

from pyspark import SparkContext

from shoal.mllib.clustering import PowerIterationClustering


def circle(radius, count):
    return [cmath.rect(radius, 2 * math.pi * step / count) for step in range(count)]


sc = SparkContext.getOrCreate()
pairs = combinations(enumerate(circle(1, 10) + circle(4, 40)), 2)
edges = sc.parallelize([(i, j, math.exp(-(abs(a - b) ** 2) / 2)) for (i, a), (j, b) in pairs], 2)

# MLlib misses the circles from its random start, and overflows the JVM's stack before 40 iterations.
model = PowerIterationClustering.train(edges, 2, maxIterations=10, initMode="degree")

clusters = model.assignments().map(lambda each: (each.cluster, each.id)).groupByKey().values().collect()
print("vertices:", sorted((min(ids), max(ids), len(ids)) for ids in clusters))
