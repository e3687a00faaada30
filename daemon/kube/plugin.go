package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// execPlugin is a program that prints credentials.
type execPlugin struct {
	APIVersion         string   `yaml:"apiVersion"`
	Command            string   `yaml:"command"`
	Args               []string `yaml:"args"`
	Env                []struct{ Name, Value string }
	ProvideClusterInfo bool `yaml:"provideClusterInfo"`
}

func (k *kubeconfig) pluginCredentials(ctx context.Context) (credentials, error) {
	name := k.user.Exec.Command
	program, err := k.trustedProgram()
	if err != nil {
		return credentials{}, fmt.Errorf("exec plugin %s is not run: %w", name, err)
	}
	// Neither of its streams goes into an error: they may hold the credential.
	output, err := k.runPlugin(ctx, program)
	if err != nil {
		return credentials{}, fmt.Errorf("exec plugin %s: %w", name, err)
	}
	var reply struct {
		Status struct {
			Token                 string
			ClientCertificateData string
			ClientKeyData         string
			ExpirationTimestamp   time.Time
		}
	}
	err = json.Unmarshal(output, &reply)
	status := reply.Status
	if err != nil || (status.Token == "" && status.ClientCertificateData == "") {
		return credentials{}, fmt.Errorf("exec plugin %s printed no ExecCredential", name)
	}

	life := time.Hour
	if !status.ExpirationTimestamp.IsZero() {
		life = time.Until(status.ExpirationTimestamp) * 9 / 10
	}
	expires := time.Now().Add(life)
	return newCredentials([]byte(status.ClientCertificateData), []byte(status.ClientKeyData), status.Token, expires)
}

// trustedProgram finds the plugin. It runs as root, so no other user may be able to choose or change it.
func (k *kubeconfig) trustedProgram() (string, error) {
	if k.untrusted != nil {
		return "", k.untrusted
	}
	program := k.user.Exec.Command
	if strings.Contains(program, "/") {
		program = k.resolve(program)
	}
	program, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	return program, checkWriters(program)
}

func (k *kubeconfig) runPlugin(ctx context.Context, program string) ([]byte, error) {
	plugin := k.user.Exec
	info, err := k.pluginInfo()
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, program, plugin.Args...)
	command.Env = append(os.Environ(), "KUBERNETES_EXEC_INFO="+string(info))
	for _, variable := range plugin.Env {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	var output cappedBuffer
	command.Stdout = &output
	command.WaitDelay = time.Second // a child of the plugin can keep stdout open
	err = command.Run()
	return output.text.Bytes(), err
}

// pluginInfo is the ExecCredential that tells the plugin what is asked of it.
func (k *kubeconfig) pluginInfo() ([]byte, error) {
	spec := map[string]any{"interactive": false}
	if k.user.Exec.ProvideClusterInfo {
		authority, _ := k.inlineOrFile(k.cluster.CAData, k.cluster.CAFile) // it has been read once already
		spec["cluster"] = map[string]any{
			"server":                     k.cluster.Server,
			"tls-server-name":            k.cluster.ServerName,
			"certificate-authority-data": authority,
		}
	}
	return json.Marshal(map[string]any{"apiVersion": k.user.Exec.APIVersion, "kind": "ExecCredential", "spec": spec})
}

type cappedBuffer struct{ text bytes.Buffer }

func (b *cappedBuffer) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > 1<<20 {
		return 0, errors.New("more than 1 MiB of output")
	}
	return b.text.Write(data)
}
