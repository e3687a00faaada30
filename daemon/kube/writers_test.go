package kube

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const tokenPlugin = "#!/bin/sh\necho $$ >>$0.pids\necho '{\"status\":{\"token\":\"t\"}}'"

// linkThrough moves a file to a safe directory, and leaves a link to a link in a directory of the given mode.
func (r rig) linkThrough(name string, mode os.FileMode) {
	require.NoError(r, os.Mkdir(r.dir+"/safe", 0o700))
	require.NoError(r, os.Mkdir(r.dir+"/between", 0o700))
	r.chmod("between", mode)
	require.NoError(r, os.Rename(r.dir+"/"+name, r.dir+"/safe/"+name))
	require.NoError(r, os.Symlink("../safe/"+name, r.dir+"/between/"+name))
	require.NoError(r, os.Symlink(r.dir+"/between/"+name, r.dir+"/"+name))
}

func (r rig) chmod(name string, mode os.FileMode) { require.NoError(r, os.Chmod(r.dir+"/"+name, mode)) }

func (r rig) giveAway(name string) {
	if os.Geteuid() != 0 {
		r.Skip("needs root")
	}
	require.NoError(r, os.Chown(r.dir+"/"+name, 1234, 1234))
}

func TestAPluginThatAnotherUserCanChooseIsNotRun(t *testing.T) {
	for name, loosen := range map[string]func(rig){
		"the kubeconfig's group":     func(r rig) { r.chmod("kubeconfig", 0o660) },
		"the kubeconfig's owner":     func(r rig) { r.giveAway("kubeconfig") },
		"a sticky kubeconfig":        func(r rig) { r.chmod("kubeconfig", 0o666|os.ModeSticky) },
		"the directory's group":      func(r rig) { r.chmod(".", 0o770) },
		"the directory's owner":      func(r rig) { r.giveAway(".") },
		"the directory above":        func(r rig) { r.chmod("..", 0o707) },
		"the program's group":        func(r rig) { r.chmod("plugin", 0o770) },
		"the program's owner":        func(r rig) { r.giveAway("plugin") },
		"a link to the kubeconfig":   func(r rig) { r.linkThrough("kubeconfig", 0o770) },
		"a link to the program file": func(r rig) { r.linkThrough("plugin", 0o770) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newPluginRig(t, tokenPlugin)
			loosen(r)
			assert.ErrorContains(t, r.get(), "is not run")
			assert.Empty(t, r.pids("plugin.pids"))
		})
	}
}

func TestAPluginIsRunThroughLinksAndStickyDirectories(t *testing.T) {
	r := newPluginRig(t, tokenPlugin)
	r.linkThrough("plugin", 0o777|os.ModeSticky)
	r.chmod("kubeconfig", 0o644)
	assert.NoError(t, r.get())
}

func TestAPluginOnThePathIsCheckedToo(t *testing.T) {
	r := newRig(t, "{exec: {command: plugin}}", func(http.ResponseWriter, *http.Request) {})
	t.Setenv("PATH", r.dir)
	r.write("plugin", tokenPlugin)
	r.chmod("plugin", 0o770)
	require.ErrorContains(t, r.get(), "is not run")
	r.chmod("plugin", 0o755)
	assert.NoError(t, r.get())
}

func TestATokenFileThatAnotherUserCanChooseIsNotSent(t *testing.T) {
	r := newRig(t, "{tokenFile: token}", func(http.ResponseWriter, *http.Request) {})
	r.write("token", "t")
	r.chmod("kubeconfig", 0o660)
	assert.ErrorContains(t, r.get(), "is not sent")
}
