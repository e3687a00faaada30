package host

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// Logs are kubelet's log directories, whose names say which pod and container an ID belongs to under any runtime.
type Logs struct {
	Links string // where kubelet links each container's log once it has started
	Pods  string
}

// LinkNames lists the links.
func (l Logs) LinkNames() []string {
	dir, err := os.Open(l.Links)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return names
}

// ParseLink splits "pod_namespace_container-id.log". Kubelet cuts a name at 255 bytes, and its ID then matches no
// cgroup, so such a container waits for its pod's status.
func ParseLink(link string) (id, name string) {
	rest := strings.TrimSuffix(link[strings.LastIndexByte(link, '_')+1:], ".log")
	dash := strings.LastIndexByte(rest, '-')
	if dash < 0 {
		return rest, ""
	}
	return rest[dash+1:], rest[:dash]
}

// InSystemNamespace reports whether kubelet runs the pod in a namespace such as kube-system or calico-system.
func (l Logs) InSystemNamespace(uid string) bool {
	matches, _ := fs.Glob(os.DirFS(l.Pods), "*-system_*_"+uid) // a UID that spoils the pattern is no pod's
	return len(matches) > 0
}

// Vouches reports whether kubelet runs a pod of this name under this UID. A mirror pod names its static pod's UID in
// an annotation, which anyone who may create a pod could forge.
func (l Logs) Vouches(pod *policy.Pod) bool {
	name := pod.Namespace + "_" + pod.Name + "_" + pod.UID
	_, err := os.Stat(filepath.Join(l.Pods, name))
	return err == nil && !strings.Contains(name, "/")
}
