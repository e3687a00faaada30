package cgroupfs

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var someID = strings.Repeat("0a", 32)

func TestNames(t *testing.T) {
	for name, want := range map[string]string{
		"pod1-2":                           "1-2",
		"kubepods-besteffort-pod1_2.slice": "1-2",
		"kubelet-kubepods-podabc.slice":    "abc",
		"besteffort":                       "",
		"kubepods-burstable.slice":         "",
	} {
		assert.Equal(t, want, podUID(name), name)
	}
	for _, form := range []string{"%s", "cri-containerd-%s.scope", "crio-%s", "crio-%s.scope", "docker-%s.scope"} {
		assert.Equal(t, someID, containerID(fmt.Sprintf(form, someID)))
	}
	for _, form := range []string{"crio-conmon-%s.scope", "kata_%s", "%s0"} {
		assert.Empty(t, containerID(fmt.Sprintf(form, someID)))
	}
}

func FuzzNames(f *testing.F) {
	f.Add("kubepods-pod1_2.slice")
	f.Add("crio-" + someID)
	f.Fuzz(func(t *testing.T, name string) {
		require.Contains(t, name, containerID(name))
		require.Contains(t, strings.ReplaceAll(name, "_", "-"), strings.ReplaceAll(podUID(name), "_", "-"))
	})
}
