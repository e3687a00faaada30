apiVersion: v1
kind: Pod
spec:
  # To rank this job among others, name another class with a negative value.
  priorityClassName: ebbd-batch
  containers:
    - name: spark-kubernetes-executor
