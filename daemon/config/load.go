package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

const maxFileBytes = 64 << 10

// Load reads a file and then the conf.d beside it, in the order of the names. Only the default file may be absent.
func Load(path string) (*Config, error) {
	dropIns, err := listDropIns(filepath.Join(filepath.Dir(path), "conf.d"))
	if err != nil {
		return nil, err
	}
	config := Default()
	for _, file := range append([]string{path}, dropIns...) {
		text, err := readSmall(file)
		if file == DefaultPath && errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		config, err = config.With(file, text)
		if err != nil {
			return nil, err
		}
	}
	return config, nil
}

func listDropIns(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		// Editors keep locks and copies under names that begin with a dot.
		if name := entry.Name(); strings.HasSuffix(name, ".toml") && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(dir, name))
		}
	}
	return files, nil
}

func readSmall(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return "", fmt.Errorf("%s: larger than %d KiB", path, maxFileBytes>>10)
	}
	return string(text), err
}

// With returns a copy with more TOML laid over it. The origin names that text in errors and in Entries.
func (c *Config) With(origin, text string) (*Config, error) {
	next := *c
	next.origins = maps.Clone(c.origins)
	for _, s := range next.settings() {
		if list, isList := s.value.Interface().([]string); isList {
			s.value.Set(reflect.ValueOf(slices.Clone(list))) // the decoder overwrites lists in place
		}
	}
	meta, err := toml.Decode(text, &next)
	if err != nil {
		return nil, fmt.Errorf("%s: %s", origin, strings.TrimPrefix(err.Error(), "toml: "))
	}
	for _, key := range meta.Keys() {
		// The decoder itself would ignore case, and let either of two spellings win.
		if nearest := next.nearestKey(key.String()); nearest != key.String() {
			return nil, fmt.Errorf("%s: unknown key %q; did you mean %q?", origin, key.String(), nearest)
		}
		next.origins[key.String()] = origin
	}
	if err := next.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", origin, err)
	}
	return &next, nil
}
