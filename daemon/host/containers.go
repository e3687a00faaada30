package host

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
)

// Sandbox is the name given to a pod's sandbox. No container can have it.
const Sandbox = "(sandbox)"

// bundleDirs are where containerd keeps its bundles: as shipped, and in k3s and rke2.
var bundleDirs = []string{
	"/run/containerd/io.containerd.runtime.v2.task/k8s.io",
	"/run/k3s/containerd/io.containerd.runtime.v2.task/k8s.io",
}

// NameFromBundle names a container of containerd's from the moment that its cgroup exists. It returns "" for others.
func NameFromBundle(id string) string { return nameFromBundle(bundleDirs, id) }

func nameFromBundle(dirs []string, id string) string {
	for _, dir := range dirs {
		text, err := os.ReadFile(filepath.Join(dir, id, "config.json"))
		if err != nil {
			continue
		}
		var bundle struct{ Annotations map[string]string }
		if err := json.Unmarshal(text, &bundle); err != nil {
			continue
		}
		if bundle.Annotations["io.kubernetes.cri.container-type"] == "sandbox" {
			return Sandbox
		}
		return bundle.Annotations["io.kubernetes.cri.container-name"]
	}
	return ""
}

// Created reports whether runc has finished setting up a container of containerd's, and so its cgroup.
func Created(id string) bool { return created(bundleDirs, id) }

func created(dirs []string, id string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, id, "init.pid"))
		return err == nil
	})
}
