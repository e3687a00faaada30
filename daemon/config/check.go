package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// check applies the rules in Config's tags, and those that span keys.
func (c *Config) check() error {
	for _, s := range c.settings() {
		if err := s.check(); err != nil {
			return fmt.Errorf("%s: %w", s.key, err)
		}
	}
	above, to := c.Memory.EvictAbovePercent, c.Memory.EvictToPercent
	if above > 0 && to >= above {
		return fmt.Errorf("memory.evict_to_percent: %d is not below evict_above_percent, %d", to, above)
	}
	if starvation := c.Starvation; starvation.ToPercent < starvation.BelowPercent {
		return fmt.Errorf("starvation.to_percent: %d is below below_percent, %d", starvation.ToPercent, starvation.BelowPercent)
	}
	return nil
}

func (s setting) check() error {
	words := strings.Fields(s.tag.Get("oneof"))
	if len(words) > 0 && !slices.Contains(words, s.value.String()) {
		return fmt.Errorf(`%q is not one of "%s"`, s.value.String(), strings.Join(words, `", "`))
	}
	low, high, _ := strings.Cut(s.tag.Get("range"), " ")
	switch value := s.value.Interface().(type) {
	case int:
		return within(value, low, high, strconv.Atoi)
	case Duration:
		return within(time.Duration(value), low, high, time.ParseDuration)
	case []string:
		for _, item := range value {
			if err := checkForm(s.tag.Get("form"), item); err != nil {
				return err
			}
		}
	case string:
		if value != "" {
			return checkForm(s.tag.Get("form"), value)
		}
	}
	return nil
}

func within[T int | time.Duration](value T, low, high string, parse func(string) (T, error)) error {
	least, lowErr := parse(low)
	most, highErr := parse(high)
	if value < least || value > most {
		return fmt.Errorf("%v is out of range: it must be from %s to %s", value, low, high)
	}
	return errors.Join(lowErr, highErr)
}

func checkForm(form, text string) error {
	var valid bool
	var expected string
	switch form {
	case "unit":
		return checkUnit(text)
	case "cgroup":
		return checkCgroup(text)
	case "path":
		valid = filepath.IsAbs(text)
		expected = "an absolute path"
	case "path none":
		valid = filepath.IsAbs(text) || text == "none"
		expected = `an absolute path or "none"`
	case "address":
		_, port, _ := net.SplitHostPort(text)
		_, err := strconv.ParseUint(port, 10, 16)
		valid = err == nil
		expected = `an address and port, such as "127.0.0.1:9731"`
	case "url":
		parsed, err := url.Parse(text)
		valid = err == nil && parsed.Host != "" && parsed.User == nil &&
			(parsed.Scheme == "https" || parsed.Scheme == "http")
		expected = `a URL such as "https://127.0.0.1:10250"`
	case "device":
		valid = text != "" && len(text) < 16 && !strings.ContainsAny(text, "/:*, ") && strings.Trim(text, ".") != ""
		expected = `a network device's name, such as "eth0"`
	case "marker":
		key, _, hasValue := strings.Cut(text, "=")
		valid = key != "" && hasValue && !strings.Contains(text, " ")
		expected = `"key=value", with no spaces`
	case "resource":
		valid = strings.Contains(text, "/") && !strings.Contains(text, " ")
		expected = `a resource name with a domain, such as "example.com/cpu"`
	default:
		return nil
	}
	if !valid {
		return fmt.Errorf("%q is not %s", text, expected)
	}
	return nil
}
