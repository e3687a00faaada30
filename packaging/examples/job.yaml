# A Job on idle capacity. batch-cpu counts millicores: "500" is half a CPU.
# It needs nothing else installed. The admission policy, if present, gives it the priority class ebbd-batch.
apiVersion: batch/v1
kind: Job
metadata:
  name: ebbd-example
spec:
  # An eviction is not the job's own failure.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      labels: {ebbd/batch: "true"}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          args: [timeout, "120", sh, -c, "trap 'exit 0' TERM; while :; do :; done"]
          resources:
            limits: {ebbd/batch-cpu: "500", ebbd/batch-memory: 128Mi}
