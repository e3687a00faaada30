#!/bin/bash
# Starts an executor from the variables that the driver puts in its pod. Spark's own image would do this.
set -eu
options=()
for name in "${!SPARK_JAVA_OPT_@}"; do
	options+=("${!name}")
done
exec "$JAVA_HOME/bin/java" "${options[@]}" "-Xmx$SPARK_EXECUTOR_MEMORY" -cp "$SPARK_HOME/jars/*" \
	org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend \
	--driver-url "$SPARK_DRIVER_URL" --app-id "$SPARK_APPLICATION_ID" --resourceProfileId "$SPARK_RESOURCE_PROFILE_ID" \
	--executor-id "$SPARK_EXECUTOR_ID" --podName "$SPARK_EXECUTOR_POD_NAME" --cores "$SPARK_EXECUTOR_CORES" \
	--hostname 127.0.0.1
