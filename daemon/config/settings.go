package config

import (
	"cmp"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Entry is a setting as it is shown.
type Entry struct {
	Key    string `json:"key"`
	Value  any    `json:"value"`
	Origin string `json:"origin"`
}

// Entries lists every setting, in the order of the shipped file.
func (c *Config) Entries() []Entry {
	var entries []Entry
	for _, s := range c.settings() {
		entry := Entry{Key: s.key, Value: s.value.Interface(), Origin: "default"}
		if list, isList := entry.Value.([]string); isList && list == nil {
			entry.Value = []string{}
		}
		if origin, isSet := c.origins[s.key]; isSet {
			entry.Origin = origin
		}
		entries = append(entries, entry)
	}
	return entries
}

// TOML gives the setting as a line of a file.
func (e Entry) TOML() string {
	value, _ := json.Marshal(e.Value) // for these types JSON is valid TOML, and cannot fail
	return e.Key + " = " + string(value)
}

// TOML gives the settings that are not left to their defaults, as a file.
func (c *Config) TOML() string {
	var text strings.Builder
	for _, entry := range c.Entries() {
		if _, isSet := c.origins[entry.Key]; isSet {
			text.WriteString(entry.TOML() + "\n")
		}
	}
	return text.String()
}

// setting is one field of a Config, under its dotted key.
type setting struct {
	key   string
	value reflect.Value
	tag   reflect.StructTag
}

func (c *Config) settings() []setting { return settingsOf("", reflect.ValueOf(c).Elem()) }

func settingsOf(prefix string, table reflect.Value) []setting {
	var settings []setting
	for field, value := range table.Fields() {
		if !field.IsExported() {
			continue
		}
		key := prefix + field.Tag.Get("toml")
		if value.Kind() == reflect.Struct {
			settings = append(settings, settingsOf(key+".", value)...)
		} else {
			settings = append(settings, setting{key: key, value: value, tag: field.Tag})
		}
	}
	return settings
}

// maxComparedBytes bounds the work that a very long unknown key causes.
const maxComparedBytes = 100

// nearestKey returns the key or table that was most likely meant.
func (c *Config) nearestKey(given string) string {
	given = strings.ToLower(given[:min(len(given), maxComparedBytes)])
	var keys []string
	for _, s := range c.settings() {
		table, _, _ := strings.Cut(s.key, ".")
		keys = append(keys, s.key, table)
	}
	if slices.Contains(keys, given) {
		return given
	}
	return slices.MinFunc(keys, func(a, b string) int {
		return cmp.Compare(keyDistance(given, a), keyDistance(given, b))
	})
}

// keyDistance weighs the last part most: a key typed at the end of a file has the right name in the wrong table.
func keyDistance(a, b string) int {
	return levenshtein.ComputeDistance(a, b) + 4*levenshtein.ComputeDistance(lastPart(a), lastPart(b))
}

func lastPart(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }
