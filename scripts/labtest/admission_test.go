//go:build lab

package labtest

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/kube"
)

type resourceLists struct{ Requests, Limits stringMap }

type admittedContainer struct {
	Name      string
	Resources resourceLists
}

// admittedPod is what the admission policy may change.
type admittedPod struct {
	Metadata struct{ Labels, Annotations stringMap }
	Spec     struct {
		PriorityClassName, PreemptionPolicy string
		Priority                            int
		Resources                           *resourceLists
		InitContainers, Containers          []admittedContainer
		Volumes                             []struct {
			Name     string
			EmptyDir struct{ SizeLimit string }
		}
	}
	Status struct{ QOSClass string }
}

// claims returns the requests of the containers that have any, and checks that their limits are the same.
func (p admittedPod) claims(t require.TestingT) map[string]stringMap {
	claims := map[string]stringMap{}
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		assert.Equal(t, c.Resources.Requests, c.Resources.Limits, c.Name)
		if len(c.Resources.Requests) > 0 {
			claims[c.Name] = c.Resources.Requests
		}
	}
	return claims
}

func (p admittedPod) volumeSizes() stringMap {
	sizes := stringMap{}
	for _, volume := range p.Spec.Volumes {
		sizes[volume.Name] = volume.EmptyDir.SizeLimit
	}
	return sizes
}

func tryAdmit(namespace string, m manifest) (admittedPod, error) {
	var p admittedPod
	err := admin.Send(background, "POST", "/api/v1/namespaces/"+namespace+"/pods?dryRun=All", kube.JSON, m, &p)
	return p, err
}

// admit returns a pod as the API server would store it.
func admit(t require.TestingT, namespace string, m manifest) admittedPod {
	p, err := tryAdmit(namespace, m)
	require.NoError(t, err)
	return p
}

func cpuAndMemory(cpu, memory string) stringMap { return stringMap{"cpu": cpu, "memory": memory} }

func claimOf(millicores, memory string) stringMap {
	return stringMap{"ebbd/batch-cpu": millicores, "ebbd/batch-memory": memory}
}

func sized(name string, requests, limits stringMap) object {
	c := container(name, nil, "pause")
	c["resources"] = object{"requests": requests, "limits": limits}
	return c
}

func asSidecar(c object) object {
	c["restartPolicy"] = "Always"
	return c
}

func labelledPod(name string, containers ...object) manifest {
	return podOf(name, containers...).meta("labels", stringMap{"ebbd/batch": "true"})
}

func (m manifest) withPodResources(requests, limits stringMap) manifest {
	return m.spec("resources", object{"requests": requests, "limits": limits})
}

func memoryVolume(name, sizeLimit string) object {
	emptyDir := object{"medium": "Memory"}
	if sizeLimit != "" {
		emptyDir["sizeLimit"] = sizeLimit
	}
	return object{"name": name, "emptyDir": emptyDir}
}

// installPolicy waits for the API server to follow, both now and after the test.
func installPolicy(t testing.TB) {
	probe := labelledPod("probe", sized("main", nil, nil))
	t.Cleanup(func() {
		eventually(t, func(c *check) { assert.Empty(c, admit(c, "default", probe).Spec.PriorityClassName) })
	})
	apply(t, "/usr/share/ebbd/priority-class.yaml")
	apply(t, "/usr/share/ebbd/batch-admission.yaml")
	eventually(t, func(c *check) { assert.Equal(c, "ebbd-batch", admit(c, "default", probe).Spec.PriorityClassName) })
}

// batchNamespace makes a labelled namespace, which goes with all that is in it after the test.
func batchNamespace(t testing.TB, name string) {
	sh(t, "kubectl create namespace %s", name)
	t.Cleanup(func() {
		sh(t, "systemctl start kube-controller-manager; kubectl delete namespace %s --timeout=180s", name)
	})
	sh(t, "kubectl label namespace %s ebbd/batch=true", name)
	probe := simplePod("probe", nil, "pause")
	eventually(t, func(c *check) { assert.Equal(c, "true", admit(c, name, probe).Metadata.Labels["ebbd/batch"]) })
}

type conversion struct {
	name        string
	pod         manifest
	claims      map[string]stringMap
	annotations stringMap
	volumes     stringMap
}

func containerConversions() []conversion {
	small := cpuAndMemory("100m", "64Mi")
	koordinators := stringMap{"kubernetes.io/batch-cpu": "500", "kubernetes.io/batch-memory": "128Mi"}
	others := stringMap{"cpu": "100m", "ephemeral-storage": "1Gi", "example.com/widget": "1"}
	return []conversion{{
		name:   "no resources",
		pod:    labelledPod("p", sized("main", nil, nil)),
		claims: map[string]stringMap{},
	}, {
		name:   "a request or a limit alone",
		pod:    labelledPod("p", sized("a", small, nil), sized("b", nil, small)),
		claims: map[string]stringMap{"a": claimOf("100", "64Mi"), "b": claimOf("100", "64Mi")},
	}, {
		name: "limits above requests",
		pod: labelledPod("p",
			sized("both", small, cpuAndMemory("2", "4Gi")),
			sized("one", small, cpuAndMemory("500m", "64Mi"))),
		claims:      map[string]stringMap{"both": claimOf("100", "64Mi"), "one": claimOf("100", "64Mi")},
		annotations: stringMap{"limits.ebbd/both": "cpu=2,memory=4Gi", "limits.ebbd/one": "cpu=500m"},
	}, {
		name: "odd quantities",
		pod: labelledPod("p",
			sized("fractions", cpuAndMemory("0.5m", "0.1Gi"), nil),
			sized("exponents", cpuAndMemory("1e3", "1e3"), nil),
			sized("inexact", cpuAndMemory("1.001", "1500m"), nil),
			sized("zero", cpuAndMemory("0", "0"), stringMap{"cpu": "1"})),
		claims: map[string]stringMap{
			"fractions": claimOf("1", "107374183"),
			"exponents": claimOf("1M", "1k"),
			"inexact":   claimOf("1001", "2"),
			"zero":      claimOf("0", "0"),
		},
		annotations: stringMap{"limits.ebbd/zero": "cpu=1"},
	}, {
		name:   "other resources",
		pod:    labelledPod("p", sized("main", others, others)),
		claims: map[string]stringMap{"main": {"ebbd/batch-cpu": "100", "ephemeral-storage": "1Gi", "example.com/widget": "1"}},
	}, {
		name:   "batch resources",
		pod:    labelledPod("p", sized("ours", nil, claimOf("500", "128Mi")), sized("theirs", nil, koordinators)),
		claims: map[string]stringMap{"ours": claimOf("500", "128Mi"), "theirs": koordinators},
	}, {
		name: "annotations that are there",
		pod: labelledPod("p", sized("main", small, stringMap{"cpu": "1"})).
			meta("annotations", stringMap{"limits.ebbd/main": "memory=1Gi", "ebbd/limits": "memory=lots", "team": "a"}),
		claims:      map[string]stringMap{"main": claimOf("100", "64Mi")},
		annotations: stringMap{"limits.ebbd/main": "cpu=1,memory=1Gi", "ebbd/limits": "memory=lots", "team": "a"},
	}, {
		name: "init containers, sidecars and volumes",
		pod: labelledPod("p", sized("main", small, stringMap{"memory": "256Mi"})).
			spec("initContainers", []object{asSidecar(sized("proxy", small, nil)), sized("setup", small, stringMap{"memory": "448Mi"})}).
			spec("volumes", []object{
				memoryVolume("unsized", ""),
				memoryVolume("zero", "0"),
				memoryVolume("large", "1Gi"),
				memoryVolume("small", "1Mi"),
				{"name": "disk", "emptyDir": object{}},
				{"name": "host", "hostPath": object{"path": "/tmp"}},
			}),
		claims:      map[string]stringMap{"main": claimOf("100", "64Mi"), "proxy": claimOf("100", "64Mi"), "setup": claimOf("100", "64Mi")},
		annotations: stringMap{"limits.ebbd/main": "memory=256Mi", "limits.ebbd/setup": "memory=448Mi"},
		volumes:     stringMap{"unsized": "536870912", "zero": "536870912", "large": "536870912", "small": "1Mi", "disk": "", "host": ""},
	}, {
		name:    "a volume in a pod with no memory limit",
		pod:     labelledPod("p", sized("main", small, nil), sized("free", nil, nil)).spec("volumes", []object{memoryVolume("shm", "")}),
		claims:  map[string]stringMap{"main": claimOf("100", "64Mi")},
		volumes: stringMap{"shm": ""},
	}}
}

func podLevelConversions() []conversion {
	small := cpuAndMemory("100m", "64Mi")
	whole := cpuAndMemory("500m", "256Mi")
	return []conversion{{
		name: "pod-level requests and limits",
		pod: labelledPod("p", sized("main", nil, nil), sized("other", nil, nil)).
			withPodResources(whole, cpuAndMemory("1", "512Mi")).
			spec("volumes", []object{memoryVolume("shm", "")}),
		claims:      map[string]stringMap{"main": claimOf("500", "256Mi")},
		annotations: stringMap{"ebbd/limits": "cpu=1,memory=512Mi"},
		volumes:     stringMap{"shm": "512Mi"},
	}, {
		name:        "pod-level requests alone",
		pod:         labelledPod("p", sized("main", nil, nil)).withPodResources(whole, nil),
		claims:      map[string]stringMap{"main": claimOf("500", "256Mi")},
		annotations: stringMap{"ebbd/limits": "cpu=500m,memory=256Mi"},
	}, {
		name:        "pod-level limits alone",
		pod:         labelledPod("p", sized("main", nil, nil)).withPodResources(nil, whole),
		claims:      map[string]stringMap{"main": claimOf("500", "256Mi")},
		annotations: stringMap{"ebbd/limits": "cpu=500m,memory=256Mi"},
	}, {
		name: "pod-level and containers' resources",
		pod: labelledPod("p", sized("limited", small, small), sized("free", nil, nil)).
			spec("initContainers", []object{sized("setup", whole, nil), asSidecar(sized("proxy", small, nil))}).
			withPodResources(whole, whole),
		claims: map[string]stringMap{
			"setup":   claimOf("500", "256Mi"),
			"proxy":   claimOf("100", "64Mi"),
			"limited": claimOf("100", "64Mi"),
			"free":    claimOf("300", "128Mi"),
		},
		annotations: stringMap{"ebbd/limits": "cpu=500m,memory=256Mi", "limits.ebbd/limited": "cpu=100m,memory=64Mi"},
	}, {
		// The API server makes the containers' memory request the pod's.
		name:        "a container's limit above the pod-level request",
		pod:         labelledPod("p", sized("main", small, stringMap{"memory": "1Gi"})).withPodResources(nil, stringMap{"cpu": "1"}),
		claims:      map[string]stringMap{"main": claimOf("100", "64Mi")},
		annotations: stringMap{"ebbd/limits": "cpu=1,memory=1073741824", "limits.ebbd/main": "memory=1Gi"},
	}}
}

func TestAdmissionPolicyConverts(t *testing.T) {
	begin(t, noCap)
	installPolicy(t)
	batchNamespace(t, "converts")
	for _, each := range slices.Concat(containerConversions(), podLevelConversions()) {
		t.Run(each.name, func(t *testing.T) {
			p := admit(t, "default", each.pod)
			assert.Equal(t, each.claims, p.claims(t))
			assert.Equal(t, each.annotations, p.Metadata.Annotations)
			assert.Equal(t, "BestEffort", p.Status.QOSClass)
			assert.Equal(t, "ebbd-batch", p.Spec.PriorityClassName)
			assert.Nil(t, p.Spec.Resources)
			if each.volumes != nil {
				assert.Equal(t, each.volumes, p.volumeSizes())
			}
			assert.Equal(t, p, admit(t, "converts", each.pod), "through both bindings")
			assert.Equal(t, p, admit(t, "converts", each.pod.meta("labels", nil)), "through the namespace's binding")
		})
	}
}

func TestAdmissionPolicyLeavesServices(t *testing.T) {
	begin(t, noCap)
	installPolicy(t)
	batchNamespace(t, "services")
	optedOut := service("driver", "pause").meta("labels", stringMap{"ebbd/batch": "false"})
	mirror := service("mirror", "pause").meta("annotations", stringMap{"kubernetes.io/config.mirror": "hash"})
	for name, p := range map[string]admittedPod{
		"unlabelled": admit(t, "default", service("web", "pause")),
		"opted out":  admit(t, "services", optedOut),
		"mirror":     admit(t, "services", mirror),
	} {
		assert.Equal(t, "Burstable", p.Status.QOSClass, name)
		assert.Empty(t, p.Spec.PriorityClassName, name)
		assert.NotEqual(t, "true", p.Metadata.Labels["ebbd/batch"], name)
	}

	// Without its class the policy fails every pod that it matches.
	sh(t, "kubectl delete priorityclass ebbd-batch")
	eventually(t, func(c *check) {
		_, err := tryAdmit("services", service("job", "pause"))
		assert.ErrorContains(c, err, "no PriorityClass with name ebbd-batch")
	})
	admit(t, "default", service("web", "pause"))
	admit(t, "services", optedOut)
}

func TestAdmissionPolicySetsPriority(t *testing.T) {
	const class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: %d, globalDefault: %t}"
	begin(t, noCap)
	installPolicy(t)
	hog := func() manifest {
		return labelledPod("hog", sized("main", cpuAndMemory("10m", "16Mi"), stringMap{"memory": "4Gi"}))
	}
	expectBatchPriority := func(t require.TestingT, m manifest) {
		p := admit(t, "default", m)
		assert.Equal(t, "ebbd-batch", p.Spec.PriorityClassName)
		assert.Equal(t, -100, p.Spec.Priority)
		assert.Equal(t, "Never", p.Spec.PreemptionPolicy)
	}
	expectBatchPriority(t, hog())
	expectBatchPriority(t, hog().spec("priorityClassName", "system-cluster-critical"))

	apply(t, "---\n"+fmt.Sprintf(class, "urgent-batch", -50, false))
	eventually(t, func(c *check) {
		assert.Equal(c, -50, admit(c, "default", hog().spec("priorityClassName", "urgent-batch")).Spec.Priority)
	})

	// A later test must not find the default class still in force.
	t.Cleanup(func() {
		eventually(t, func(c *check) { assert.Zero(c, admit(c, "default", service("web", "pause")).Spec.Priority) })
	})
	apply(t, "---\n"+fmt.Sprintf(class, "standard", 1000, true))
	eventually(t, func(c *check) { assert.Equal(c, 1000, admit(c, "default", service("web", "pause")).Spec.Priority) })
	expectBatchPriority(t, hog())
}

// injectSidecars registers a webhook that adds a container to each new pod of a namespace.
func injectSidecars(t testing.TB, namespace string, sidecar object) {
	patch, err := json.Marshal([]object{{"op": "add", "path": "/spec/containers/-", "value": sidecar}})
	require.NoError(t, err)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		w.Header().Set("Content-Type", "application/json")
		assert.NoError(t, json.NewEncoder(w).Encode(object{
			"apiVersion": "admission.k8s.io/v1",
			"kind":       "AdmissionReview",
			"response":   object{"uid": review.Request.UID, "allowed": true, "patchType": "JSONPatch", "patch": patch},
		}))
	}))
	t.Cleanup(server.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	apply(t, fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: sidecars}
webhooks:
  - name: sidecars.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {url: %q, caBundle: %q}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
`, server.URL, base64.StdEncoding.EncodeToString(authority), namespace))
}

func TestAdmissionPolicyConvertsInjectedSidecars(t *testing.T) {
	begin(t, noCap)
	installPolicy(t)
	batchNamespace(t, "meshed")
	injectSidecars(t, "meshed", sized("proxy", cpuAndMemory("100m", "64Mi"), stringMap{"cpu": "2"}))
	job := podOf("job", sized("main", cpuAndMemory("500m", "128Mi"), stringMap{"memory": "1Gi"}))
	eventually(t, func(c *check) {
		p := admit(c, "meshed", job)
		assert.Equal(c, map[string]stringMap{"main": claimOf("500", "128Mi"), "proxy": claimOf("100", "64Mi")}, p.claims(c))
		assert.Equal(c, stringMap{"limits.ebbd/main": "memory=1Gi", "limits.ebbd/proxy": "cpu=2"}, p.Metadata.Annotations)
	})
}

// A LimitRange adds its defaults twice: before the policy, and again to the containers that the policy has converted.
func TestAdmissionPolicyBesideALimitRange(t *testing.T) {
	begin(t, noCap)
	installPolicy(t)
	batchNamespace(t, "ranged")
	apply(t, `
apiVersion: v1
kind: LimitRange
metadata: {name: defaults, namespace: ranged}
spec:
  limits: [{type: Container, defaultRequest: {cpu: 100m, memory: 64Mi}, default: {cpu: 200m, memory: 64Mi}}]
`)
	job := podOf("job", sized("main", nil, cpuAndMemory("500m", "1Gi")), sized("bare", nil, nil))
	eventually(t, func(c *check) {
		p := admit(c, "ranged", job)
		assert.Equal(c, map[string]stringMap{"main": claimOf("500", "1Gi"), "bare": claimOf("100", "64Mi")}, p.claims(c))
		assert.Equal(c, "cpu=200m", p.Metadata.Annotations["limits.ebbd/bare"])
		assert.NotContains(c, p.Metadata.Annotations, "limits.ebbd/main")
	})
}

func TestAQuotaRefusesABatchPod(t *testing.T) {
	begin(t, noCap)
	installPolicy(t)
	batchNamespace(t, "team-b")
	sh(t, "systemctl start kube-controller-manager")
	sh(t, "kubectl create quota batch -n team-b --hard=requests.ebbd/batch-cpu=1000,requests.ebbd/batch-memory=1Gi")
	eventually(t, func(c *check) {
		_, err := tryAdmit("team-b", simplePod("greedy", cpuAndMemory("8", "128Mi"), "pause"))
		assert.ErrorContains(c, err, "exceeded quota: batch, requested: requests.ebbd/batch-cpu=8k")
	})
	admit(t, "team-b", simplePod("modest", cpuAndMemory("1", "1Gi"), "pause"))
}

func TestAdmittedPodsGetTheirLimits(t *testing.T) {
	begin(t, noCap)
	installPolicy(t)
	bursting := sized("main", cpuAndMemory("250m", "64Mi"), cpuAndMemory("1", "256Mi"))
	bursting["volumeMounts"] = []object{{"name": "shm", "mountPath": "/shm"}}
	// Spark writes both requests, and a limit only for memory.
	executor := sized("executor", cpuAndMemory("1", "1408Mi"), stringMap{"memory": "1408Mi"})
	setup := container("setup", cpuAndMemory("250m", "64Mi"), "burn 1 0.1")
	pods := startAll(t,
		labelledPod("bursting", bursting).spec("volumes", []object{memoryVolume("shm", "")}),
		labelledPod("spark", executor, sized("helper", cpuAndMemory("0.1", "64Mi"), nil)).spec("initContainers", []object{setup}),
		labelledPod("whole", sized("main", nil, nil), sized("limited", nil, cpuAndMemory("250m", "64Mi"))).
			withPodResources(cpuAndMemory("500m", "128Mi"), cpuAndMemory("1", "256Mi")),
	)

	expectLimits(t, pods["bursting"].cgroup(), limits{shares: 256, quota: 100_000, memory: 256 * mib})
	expectLimits(t, pods["bursting"].container("main"), limits{shares: 256, quota: 100_000, memory: 256 * mib})
	var shm syscall.Statfs_t
	require.NoError(t, syscall.Statfs("/var/lib/kubelet/pods/"+pods["bursting"].Metadata.UID+"/volumes/kubernetes.io~empty-dir/shm", &shm))
	assert.EqualValues(t, 256*mib, int64(shm.Blocks)*shm.Bsize)

	expectLimits(t, pods["spark"].cgroup(), limits{shares: 1126, quota: 110_000, memory: 1472 * mib})
	expectLimits(t, pods["spark"].container("executor"), limits{shares: 1024, quota: 100_000, memory: 1408 * mib})

	expectLimits(t, pods["whole"].cgroup(), limits{shares: 512, quota: 100_000, memory: 256 * mib})
	expectLimits(t, pods["whole"].container("main"), limits{shares: 256, quota: unlimited, memory: unlimited})
	expectLimits(t, pods["whole"].container("limited"), limits{shares: 256, quota: 25_000, memory: 64 * mib})
}

func TestTheLabelNeedsNoPolicy(t *testing.T) {
	begin(t, noCap)
	pods := startAll(t,
		labelledPod("bare", sized("main", nil, nil)),
		labelledPod("native", sized("main", cpuAndMemory("500m", "64Mi"), cpuAndMemory("500m", "128Mi"))),
		labelledPod("annotated", sized("main", nil, claimOf("250", "64Mi"))).
			meta("annotations", stringMap{"limits.ebbd/main": "cpu=1,memory=256Mi"}),
	)
	for name := range pods {
		eventually(t, func(c *check) { assert.Regexp(c, `\b`+name+` +batch\b`, sh(c, "ebbd pods")) })
	}
	assert.Equal(t, "Burstable", pods["native"].Status.QOSClass)
	expectLimits(t, pods["annotated"].cgroup(), limits{shares: 256, quota: 100_000, memory: 256 * mib})
	expectLimits(t, pods["annotated"].container("main"), limits{shares: 256, quota: 100_000, memory: 256 * mib})
	// Kubelet's own limits stay.
	assert.EqualValues(t, 50_000, pods["native"].container("main").QuotaMicros())
	assert.EqualValues(t, 128*mib, pods["native"].container("main").MemoryBytes())
}

// The lab's API server is too old to serve v1.
func TestThePolicyShipsAsV1(t *testing.T) {
	assert.Equal(t, "apiVersion: admissionregistration.k8s.io/v1", sh(t, "grep ^apiVersion: /usr/share/ebbd/batch-admission-v1.yaml | uniq"))
	sh(t, "cd /usr/share/ebbd; diff -I ^apiVersion: batch-admission.yaml batch-admission-v1.yaml")
}
