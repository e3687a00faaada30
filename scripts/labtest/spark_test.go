//go:build lab

package labtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sparkEnv       = "/opt/spark-env"  // Spark, Java and Python, from scripts/lab/suite
	sparkFiles     = "/opt/spark-test" // the job, and what starts an executor
	sparkTemplate  = sparkFiles + "/template.json"
	sparkExecutors = podsPath + "?labelSelector=spark-role%3Dexecutor"
)

// sparkSpec runs a command on the node's own files, since the lab cannot pull an image.
func sparkSpec(name string, command ...string) object {
	volumes := []object{{"name": "tmp", "emptyDir": object{}}}
	mounts := []object{{"name": "tmp", "mountPath": "/tmp"}}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64", "/etc/passwd", "/etc/kubernetes", sparkEnv, sparkFiles} {
		volumes = append(volumes, object{"name": filepath.Base(path), "hostPath": object{"path": path}})
		mounts = append(mounts, object{"name": filepath.Base(path), "mountPath": path, "readOnly": true})
	}
	return object{
		"hostNetwork":   true, // the lab's pods have no route to the node
		"restartPolicy": "Never",
		"volumes":       volumes,
		"containers": []object{{
			"name":         name,
			"image":        "localhost/workload:1",
			"command":      command,
			"workingDir":   "/tmp",
			"volumeMounts": mounts,
			"env": []stringMap{
				{"name": "PATH", "value": sparkEnv + "/bin:/usr/bin"},
				{"name": "JAVA_HOME", "value": sparkEnv + "/lib/jvm"},
				{"name": "SPARK_HOME", "value": sparkEnv + "/home"},
				{"name": "SPARK_LOCAL_IP", "value": "127.0.0.1"},
				{"name": "KUBECONFIG", "value": "/etc/kubernetes/admin.conf"},
			},
		}},
	}
}

// writeExecutorTemplate adds the lab's way of starting Spark to the shipped template.
func writeExecutorTemplate(t testing.TB) {
	additions, err := json.Marshal(object{"spec": sparkSpec("spark-kubernetes-executor", "bash", sparkFiles+"/executor.sh")})
	require.NoError(t, err)
	sh(t, "kubectl patch --local -f /usr/share/ebbd/examples/spark-executor.yaml -p '%s' -o json >%s", additions, sparkTemplate)
	t.Cleanup(func() { assert.NoError(t, os.Remove(sparkTemplate)) })
}

func sparkDriver() manifest {
	driver := podOf("spark-driver")
	driver.Spec = sparkSpec("driver", "bash", sparkEnv+"/home/bin/spark-submit",
		"--properties-file", "/usr/share/ebbd/examples/spark.conf",
		"--master", "k8s://https://127.0.0.1:6443",
		"--conf", "spark.kubernetes.container.image=localhost/workload:1",
		"--conf", "spark.kubernetes.executor.podTemplateFile="+sparkTemplate,
		"--conf", "spark.kubernetes.driver.pod.name=spark-driver",
		"--conf", "spark.driver.host=127.0.0.1",
		"--conf", "spark.ui.enabled=false",
		// One executor that fits what the lab offers.
		"--conf", "spark.executor.instances=1",
		"--conf", "spark.executor.cores=1",
		"--conf", "spark.executor.memory=512m",
		"--conf", "spark.kubernetes.executor.request.cores=250m",
		"--conf", "spark.kubernetes.executor.limit.cores=1",
		sparkFiles+"/job.py")
	return driver.withRequest("500m").spec("terminationGracePeriodSeconds", 1)
}

func sparkLog(t require.TestingT) string {
	return sh(t, "cat /var/log/pods/default_spark-driver_*/driver/0.log")
}

// awaitSpark looks rarely, because the node's own use comes out of what it offers.
func awaitSpark(t testing.TB, text string) {
	t.Helper()
	require.Eventually(t, func() bool {
		_, err := try("grep -qF '%s' /var/log/pods/default_spark-driver_*/driver/0.log", text)
		return err == nil
	}, slow(5*time.Minute), time.Second, "the driver did not log %q", text)
}

func TestSpark(t *testing.T) {
	if os.Getenv("SPARK") != "1" {
		t.Skip("set SPARK=1 to run real Spark")
	}
	withdrawLabCapacity(t)
	begin(t, advertise)
	installPolicy(t)
	startControlPlane(t)
	writeExecutorTemplate(t)
	t.Cleanup(func() {
		if t.Failed() {
			output, _ := try("kubectl get events | tail -20; tail -n 40 /var/log/pods/default_*/*/*.log")
			t.Log("\n" + output)
		}
		sh(t, "ebbd resume || true; kubectl delete configmaps -l spark-role=executor")
	})

	driver := start(t, sparkDriver())
	assert.Equal(t, "Burstable", driver.Status.QOSClass)
	awaitSpark(t, "(5/40)")
	executors := get[struct{ Items []*pod }](t, sparkExecutors).Items
	require.Len(t, executors, 1)
	first := executors[0]
	assert.Equal(t, "BestEffort", first.Status.QOSClass)
	assert.Equal(t, "cpu=1", first.Metadata.Annotations["limits.ebbd/spark-kubernetes-executor"])
	assert.Equal(t, claimOf("250", "896Mi"), get[admittedPod](t, podsPath+"/"+first.Metadata.Name).Spec.Containers[0].Resources.Requests)

	sh(t, "ebbd drain --evict")
	awaitSpark(t, "Lost executor 1")
	assert.True(t, first.evicted())
	assert.False(t, driver.evicted())
	sh(t, "ebbd resume")

	awaitSpark(t, "sum 780 from")
	assert.NotContains(t, sparkLog(t), "from 1 executors")
	eventually(t, func(c *check) { assert.Equal(c, "Succeeded", driver.refreshed(c).Status.Phase) })
}
