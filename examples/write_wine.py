"""Write the wine table that scikit-learn bundles as a CSV file: 178 wines from three cultivars."""

import csv
import sys

from sklearn.datasets import load_wine

wine = load_wine()
with open(sys.argv[1], "w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["wine_id", *wine.feature_names, "cultivar"])
    for number, (measures, cultivar) in enumerate(zip(wine.data, wine.target, strict=True), start=1):
        table.writerow([number, *(f"{measure:g}" for measure in measures), "ABC"[cultivar]])
