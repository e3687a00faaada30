package host

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/ebbd/ebbd/topology"
)

// readConfig reads the file and then the drop-ins, either of which may be "". With an error it returns what it could read.
func readConfig(file, configDir string) (Kubelet, error) {
	var k Kubelet
	var fileErr, dirErr error
	if file != "" {
		fileErr = k.readFile(file)
	}
	if k.TLSCertFile != "" && !filepath.IsAbs(k.TLSCertFile) {
		k.TLSCertFile = filepath.Join(filepath.Dir(file), k.TLSCertFile)
	}
	if configDir != "" {
		// Kubelet reads subdirectories too, and k3s makes one.
		dirErr = filepath.WalkDir(configDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || filepath.Ext(path) != ".conf" {
				return err
			}
			return k.readFile(path)
		})
	}
	return k, cmp.Or(fileErr, dirErr)
}

// readFile lays a file over what has been read so far.
func (k *Kubelet) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	err = yaml.NewDecoder(file).Decode(k)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s is empty", path) // as while it is being rewritten
	}
	if err := cmp.Or(err, k.check()); err != nil {
		// A problem's detail is one line, and the library's text may be several.
		return fmt.Errorf("%s: %s", path, strings.Join(strings.Fields(err.Error()), " "))
	}
	return nil
}

// check is needed because the file may have changed since kubelet accepted it.
func (k *Kubelet) check() error {
	if _, err := topology.ParseCPUSet(k.ReservedSystemCPUs); err != nil {
		return fmt.Errorf("reservedSystemCPUs: %w", err)
	}
	if _, err := k.KubeReserved.Native(); err != nil {
		return fmt.Errorf("kubeReserved: %w", err)
	}
	if _, err := k.SystemReserved.Native(); err != nil {
		return fmt.Errorf("systemReserved: %w", err)
	}
	if _, err := time.ParseDuration(cmp.Or(k.CPUCFSQuotaPeriod, "0")); err != nil {
		return fmt.Errorf("cpuCFSQuotaPeriod: %w", err)
	}
	if k.CPUCFSQuota != "" && plainBool(k.CPUCFSQuota) == "" {
		return fmt.Errorf("cpuCFSQuota: %q is neither true nor false", k.CPUCFSQuota)
	}
	return nil
}

// plainBool turns each spelling that kubelet's flags or YAML allow into "true" or "false", and any other text into "".
func plainBool(text string) string {
	switch strings.ToLower(text) {
	case "true", "t", "1", "yes", "y", "on":
		return "true"
	case "false", "f", "0", "no", "n", "off":
		return "false"
	default:
		return ""
	}
}
