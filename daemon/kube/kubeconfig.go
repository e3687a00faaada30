package kube

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// kubeconfig is the current context of a kubeconfig file.
type kubeconfig struct {
	dir       string
	untrusted error // why another user may have written it
	cluster   cluster
	user      user
}

type cluster struct {
	Server     string `yaml:"server"`
	ServerName string `yaml:"tls-server-name"`
	Proxy      string `yaml:"proxy-url"`
	CAFile     string `yaml:"certificate-authority"`
	CAData     string `yaml:"certificate-authority-data"`
	Insecure   bool   `yaml:"insecure-skip-tls-verify"`
}

type user struct {
	CertificateFile string      `yaml:"client-certificate"`
	CertificateData string      `yaml:"client-certificate-data"`
	KeyFile         string      `yaml:"client-key"`
	KeyData         string      `yaml:"client-key-data"`
	Token           string      `yaml:"token"`
	TokenFile       string      `yaml:"tokenFile"`
	Exec            *execPlugin `yaml:"exec"`
	AuthProvider    *struct {
		Name string `yaml:"name"`
	} `yaml:"auth-provider"`
}

func readKubeconfig(path string) (*kubeconfig, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	untrusted := checkWriters(path) // first, so that a file which passes cannot be swapped before it is read
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Size() > 1<<20 {
		return nil, fmt.Errorf("%s: larger than 1 MiB", path)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	config, err := parseKubeconfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config.dir = filepath.Dir(path)
	config.untrusted = untrusted
	return config, nil
}

// entry is an item of any of a kubeconfig's three lists.
type entry struct {
	Name    string
	Cluster cluster
	User    user
	Context struct{ Cluster, User string }
}

// findEntry takes a sole entry for the one that is meant, if none is named.
func findEntry(entries []entry, name string) entry {
	if name == "" && len(entries) == 1 {
		return entries[0]
	}
	for _, each := range entries {
		if each.Name == name {
			return each
		}
	}
	return entry{}
}

func parseKubeconfig(text []byte) (*kubeconfig, error) {
	var file struct {
		Current  string `yaml:"current-context"`
		Contexts []entry
		Clusters []entry
		Users    []entry
	}
	err := yaml.Unmarshal(text, &file)
	if _, mistyped := errors.AsType[*yaml.TypeError](err); mistyped {
		return nil, errors.New("a field has the wrong type") // the library's text would quote it, and it may be a secret
	}
	if err != nil {
		return nil, err
	}
	context := findEntry(file.Contexts, file.Current).Context
	config := &kubeconfig{
		cluster: findEntry(file.Clusters, context.Cluster).Cluster,
		user:    findEntry(file.Users, context.User).User,
	}
	switch {
	case config.cluster.Server == "":
		return nil, errors.New("the current context names no server")
	case config.cluster.Insecure:
		return nil, errors.New("insecure-skip-tls-verify is not supported: give the cluster's certificate-authority")
	case config.user.AuthProvider != nil:
		return nil, fmt.Errorf("auth-provider %q is not supported: use an exec plugin", config.user.AuthProvider.Name)
	}
	return config, nil
}

// resolve makes a path relative to the kubeconfig absolute.
func (k *kubeconfig) resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(k.dir, path)
}

// inlineOrFile returns nil if neither is given.
func (k *kubeconfig) inlineOrFile(data, file string) ([]byte, error) {
	if data == "" && file != "" {
		return os.ReadFile(k.resolve(file))
	}
	return base64.StdEncoding.DecodeString(data)
}

// authorities returns nil, which stands for the system's, if the kubeconfig names none.
func (k *kubeconfig) authorities() (*x509.CertPool, error) {
	pem, err := k.inlineOrFile(k.cluster.CAData, k.cluster.CAFile)
	if err != nil || len(pem) == 0 {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate", cmp.Or(k.cluster.CAFile, "certificate-authority-data"))
	}
	return pool, nil
}
