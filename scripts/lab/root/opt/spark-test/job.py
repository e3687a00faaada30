"""A job that lasts long enough to lose an executor, and says which executors did its work."""
import os
import time

from pyspark import SparkContext

TASKS = 40


def work(number):
    time.sleep(1)
    return number, os.environ["SPARK_EXECUTOR_ID"]


with SparkContext(appName="lab") as spark:
    results = spark.parallelize(range(TASKS), TASKS).map(work).collect()
total = sum(number for number, _ in results)
executors = {executor for _, executor in results}
print(f"sum {total} from {len(executors)} executors")
