// Package standin plays kubelet on scratch cgroups, for the demo and for tests that run the real daemon. It touches
// only the cgroups, files and sockets that it makes.
package standin

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/kube"
)

// Node is a scratch pods root, and a /pods on the loopback address.
type Node struct {
	Dir                         string // holds ebbd's configuration and state
	Root, BestEffort, Burstable Cgroup

	server *httptest.Server
	list   podList
}

// Pod is a pod with one container, named main.
type Pod struct {
	Cgroup
	Container Cgroup
	uid, link string

	object            map[string]any
	requestMillicores int64
}

// New needs root.
func New() (*Node, error) {
	mounts, err := cgroupfs.FindMounts()
	if err != nil {
		return nil, err
	}
	// Not named kubepods, so that an ebbd installed on this machine does not take it for kubelet's.
	root := Cgroup{Mounts: mounts, Path: "/ebbd-scratch-" + randomHex(4)}
	n := &Node{Root: root, BestEffort: root.Child("besteffort"), Burstable: root.Child("burstable")}
	if err := root.Create(true); err != nil {
		_ = root.remove() // whatever part of it was made
		return nil, fmt.Errorf("make a scratch cgroup, which needs root and the cpu and memory controllers: %w", err)
	}
	n.SetRelease(34)
	n.server = httptest.NewServer(&n.list)
	if err := n.populate(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// populate makes the QoS classes' groups, and the directory with ebbd's configuration.
func (n *Node) populate() error {
	dir, err := os.MkdirTemp("", "ebbd-scratch-")
	if err != nil {
		return err
	}
	n.Dir = dir
	settings := fmt.Appendf(nil, `
kubernetes = { kubeconfig = "none", kubelet_url = %q }
batch.slice = false
node = { pods_cgroup = %q, kubelet_dir = %q, log_dir = %q }
`, n.server.URL, n.Root.Path, dir, dir+"/log")
	return errors.Join(
		n.BestEffort.Create(true),
		n.Burstable.Create(true),
		n.BestEffort.Write("cpu.shares", "cpu.weight", strconv.FormatInt(n.Root.WeightOf(2), 10)),
		os.MkdirAll(dir+"/log/containers", 0o700),
		os.Mkdir(dir+"/conf.d", 0o700),
		os.WriteFile(dir+"/ebbd.toml", settings, 0o600),
	)
}

// Close ends the pods' processes and removes everything.
func (n *Node) Close() error {
	n.server.CloseClientConnections()
	n.server.Close()
	return errors.Join(n.Root.remove(), os.RemoveAll(n.Dir))
}

// Configure sets further settings, for the next start or reload.
func (n *Node) Configure(toml string) error {
	return os.WriteFile(n.Dir+"/conf.d/test.toml", []byte(toml), 0o600)
}

// WatchSettings returns the settings with which ebbd watches the pods, as it would at an API server.
func (n *Node) WatchSettings() (string, error) {
	path := n.Dir + "/kubeconfig"
	err := os.WriteFile(path, fmt.Appendf(nil, "clusters: [{cluster: {server: %q}}]", n.server.URL), 0o600)
	return fmt.Sprintf("kubernetes = { kubeconfig = %q, pod_source = 'api' }\n", path), err
}

// SetDown makes every new request fail, or work again.
func (n *Node) SetDown(down bool) { n.list.down.Store(down) }

// Ebbd returns a call of the binary that concerns this node alone.
func (n *Node) Ebbd(binary string, args ...string) *exec.Cmd {
	args = append(args, "--config", n.Dir+"/ebbd.toml", "--run-dir", n.Dir+"/run", "--state-dir", n.Dir+"/state")
	command := exec.Command(binary, args...)
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM, Setpgid: true}
	return command
}

// Batch is the resources of a batch container.
func Batch(millicores int, memory string) map[string]string {
	return map[string]string{"kubernetes.io/batch-cpu": strconv.Itoa(millicores), "kubernetes.io/batch-memory": memory}
}

// AddPod does what kubelet does, in its order: list the pod, make its groups, link its log. A pod that asks for cpu
// is Burstable.
func (n *Node) AddPod(name string, resources map[string]string) (*Pod, error) {
	uid := randomHex(16)
	id := randomHex(32)
	tier := n.BestEffort
	if resources["cpu"] != "" {
		tier = n.Burstable
	}
	pod := &Pod{Cgroup: tier.Child("pod" + uid), uid: uid, link: filepath.Join(n.Dir, "log/containers", "pod_default_main-"+id+".log")}
	pod.Container = pod.Child(id)
	pod.object = map[string]any{
		"metadata": map[string]string{"namespace": "default", "name": name, "uid": uid},
		"spec":     map[string]any{"containers": []any{map[string]any{"name": "main", "resources": map[string]any{"requests": resources, "limits": resources}}}},
	}
	var err error
	pod.requestMillicores, err = kube.Quantity(resources["cpu"]).Milli()
	return pod, errors.Join(
		err,
		n.publish(pod),
		pod.Create(true),
		pod.Write("cpu.shares", "cpu.weight", strconv.FormatInt(pod.kubeletsWeight(), 10)),
		pod.Container.Create(false),
		os.Symlink("0.log", pod.link),
	)
}

func (n *Node) publish(pod *Pod) error {
	text, err := json.Marshal(pod.object)
	n.list.set(pod.uid, text)
	return err
}

// RemovePod ends a pod.
func (n *Node) RemovePod(pod *Pod) error {
	n.list.set(pod.uid, nil)
	return errors.Join(pod.remove(), os.Remove(pod.link))
}

// Burn starts processes that spin in the pod's container.
func (p *Pod) Burn(count int) error {
	for range count {
		command := p.Container.Command("sh", "-c", "while :; do :; done")
		if err := command.Start(); err != nil {
			return err
		}
		go command.Wait() //nolint:errcheck // it ends by being killed
	}
	return nil
}

func randomHex(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random) // it never fails
	return hex.EncodeToString(random)
}
