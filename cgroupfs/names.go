package cgroupfs

import "strings"

// innerName is the group that crun makes inside a container's scope.
const innerName = "container"

// isPodsRoot also matches the names that systemd's driver makes under a custom cgroupRoot.
func isPodsRoot(name string) bool {
	return name == "kubepods" || name == "kubepods.slice" || strings.HasSuffix(name, "-kubepods.slice")
}

// podUID returns the UID in a pod directory's name, or "" for any other directory.
func podUID(name string) string {
	if slice, isSlice := strings.CutSuffix(name, ".slice"); isSlice {
		// Dashes separate a slice from its parents, so those in the UID are written as underscores.
		name = strings.ReplaceAll(slice[strings.LastIndexByte(slice, '-')+1:], "_", "-")
	}
	if uid, isPod := strings.CutPrefix(name, "pod"); isPod {
		return uid
	}
	return ""
}

// containerID returns the ID in a container directory's name, or "" for any other, such as CRI-O's monitor's.
func containerID(name string) string {
	name = strings.TrimSuffix(name, ".scope")
	for _, prefix := range [...]string{"", "cri-containerd-", "crio-", "docker-"} {
		if id, has := strings.CutPrefix(name, prefix); has && len(id) == 64 && strings.Trim(id, "0123456789abcdef") == "" {
			return id
		}
	}
	return ""
}
