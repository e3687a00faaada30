//go:build lab

package labtest

import (
	"context"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/scripts/standin"
)

const (
	podsPath  = "/api/v1/namespaces/default/pods"
	mib       = 1 << 20
	unlimited = standin.Unlimited
)

var background = context.Background()

type (
	object    = map[string]any
	stringMap = map[string]string
)

var batch = standin.Batch

// container has the same requests and limits.
func container(name string, resources stringMap, args string) object {
	return object{
		"name": name, "image": "localhost/workload:1", "imagePullPolicy": "Never", "args": strings.Fields(args),
		"resources": object{"requests": resources, "limits": resources},
	}
}

// service has a CPU request and no limit.
func service(name, args string) manifest { return simplePod(name, nil, args).withRequest("1") }

func withEnv(container object, names ...string) {
	var env []stringMap
	for _, name := range names {
		env = append(env, stringMap{"name": name, "value": "1"})
	}
	container["env"] = env
}

type manifest struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   object `json:"metadata"`
	Spec       object `json:"spec"`
}

func podOf(name string, containers ...object) manifest {
	return manifest{
		APIVersion: "v1",
		Kind:       "Pod",
		Metadata:   object{"name": name},
		Spec:       object{"nodeName": "lab", "terminationGracePeriodSeconds": 1, "containers": containers},
	}
}

func simplePod(name string, resources stringMap, args string) manifest {
	return podOf(name, container("main", resources, args))
}

func (m manifest) spec(key string, value any) manifest {
	m.Spec[key] = value
	return m
}
func (m manifest) meta(key string, value any) manifest {
	m.Metadata[key] = value
	return m
}
func (m manifest) main() object { return m.Spec["containers"].([]object)[0] }

type containerStatus struct {
	Name, ContainerID string
	RestartCount      int
	Ready             bool
	State, LastState  struct{ Terminated struct{ Reason string } }
}

type pod struct {
	kube.Object
	Spec   struct{ NodeName string }
	Status struct {
		Phase, QOSClass, Reason                  string
		ContainerStatuses, InitContainerStatuses []containerStatus
	}
}

func create(t require.TestingT, m manifest) *pod {
	var created pod
	require.NoError(t, admin.Send(background, "POST", podsPath, kube.JSON, m, &created))
	return &created
}

// start creates a pod and waits until it runs.
func start(t testing.TB, m manifest) *pod {
	t.Helper()
	return running(t, create(t, m).Metadata.Name)
}

// startAll starts pods side by side, and returns them by name.
func startAll(t testing.TB, manifests ...manifest) map[string]*pod {
	t.Helper()
	pods := map[string]*pod{}
	for _, m := range manifests {
		p := create(t, m)
		pods[p.Metadata.Name] = p
	}
	for name := range pods {
		pods[name] = running(t, name)
	}
	return pods
}

func running(t testing.TB, name string) (found *pod) {
	t.Helper()
	eventually(t, func(c *check) {
		found = get[pod](c, podsPath+"/"+name)
		require.Equal(c, "Running", found.Status.Phase, name)
		for _, each := range found.Status.ContainerStatuses {
			require.True(c, each.Ready, name)
		}
	})
	return found
}

func (p *pod) refreshed(t require.TestingT) *pod { return get[pod](t, podsPath+"/"+p.Metadata.Name) }

// evicted reports whether the pod has gone or is going.
func (p *pod) evicted() bool {
	var now pod
	err := admin.Send(background, "GET", podsPath+"/"+p.Metadata.Name, "", nil, &now)
	return kube.StatusCode(err) == 404 || now.Metadata.DeletionTimestamp != ""
}

func (p *pod) cgroup() standin.Cgroup {
	uid := p.Metadata.UID
	tier := strings.ToLower(p.Status.QOSClass)
	parent := podsRoot
	if hash := p.Metadata.Annotations["kubernetes.io/config.mirror"]; hash != "" {
		uid = hash
	}
	if !systemdDriver() {
		return parent.Child(strings.TrimSuffix(tier, "guaranteed") + "/pod" + uid)
	}
	prefix := "kubepods"
	if tier != "guaranteed" {
		prefix += "-" + tier
		parent = parent.Child(prefix + ".slice")
	}
	return parent.Child(prefix + "-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice")
}

func (p *pod) container(name string) standin.Cgroup {
	statuses := slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses)
	index := slices.IndexFunc(statuses, func(s containerStatus) bool { return s.Name == name })
	id := strings.TrimPrefix(statuses[index].ContainerID, "containerd://")
	if systemdDriver() {
		id = "cri-containerd-" + id + ".scope"
	}
	return p.cgroup().Child(id)
}

// limits are a cgroup's weight on v1's scale, its quota in microseconds and its memory limit in bytes.
type limits struct{ shares, quota, memory int64 }

func (l limits) heldBy(group standin.Cgroup) bool {
	return group.Weight() == group.WeightOf(l.shares) && group.QuotaMicros() == l.quota && group.MemoryBytes() == l.memory
}

func expectLimits(t testing.TB, group standin.Cgroup, want limits) {
	t.Helper()
	eventually(t, func(c *check) {
		assert.True(c, want.heldBy(group), "%s: want %v, have %d %d %d", group.Path, want, group.Weight(), group.QuotaMicros(), group.MemoryBytes())
	})
}

var stock = limits{shares: 2, quota: unlimited, memory: unlimited}

func podGroups() (groups []standin.Cgroup) {
	for _, child := range podsRoot.Children() {
		name := strings.TrimSuffix(child.Path, ".slice")
		if strings.HasSuffix(name, "besteffort") || strings.HasSuffix(name, "burstable") {
			groups = append(groups, child.Children()...)
		} else {
			groups = append(groups, child)
		}
	}
	return groups
}

func remove(t require.TestingT, p *pod) {
	if err := admin.Send(background, "DELETE", podsPath+"/"+p.Metadata.Name, "", nil, nil); kube.StatusCode(err) != 404 {
		require.NoError(t, err)
	}
}

func removeAllPods(t testing.TB) {
	query, pause := "?gracePeriodSeconds=1", 200*time.Millisecond
	if emulated {
		query, pause = query+"&limit=2", time.Second // more at once would leave the runtime short of CPU
		unwedge := time.AfterFunc(2*time.Minute, unwedgeContainerd)
		defer unwedge.Stop()
	}
	sh(t, "rm -f /etc/kubernetes/manifests/*.json")
	within(t, slow(3*time.Minute), func(c *check) {
		require.NoError(c, admin.Send(background, "DELETE", podsPath+query, "", nil, nil))
		time.Sleep(pause)
		assert.Empty(c, get[struct{ Items []struct{} }](c, podsPath).Items)
		assert.Empty(c, podGroups())
	})
}

// If crun takes over 10 s to delete a container, containerd tries again for ever: it does not know crun's error for one
// that has gone. The pod then stays, with or without ebbd.
func unwedgeContainerd() {
	output, err := try(`ctr -n k8s.io tasks ls | awk '$3 == "STOPPED" { print $1 }' | xargs -r ctr -n k8s.io tasks delete || true
		systemctl restart containerd`)
	log.Println("pods are slow to go, so containerd was restarted:", output, err)
}

func (m manifest) withRequest(cpu string) manifest {
	m.main()["resources"] = object{"requests": stringMap{"cpu": cpu}}
	return m
}
