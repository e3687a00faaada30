package host

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

// SystemdVersion asks the running systemd, and returns 0 if there is none.
func SystemdVersion() int {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	connection, err := dbus.NewSystemdConnectionContext(ctx)
	if err != nil {
		return 0
	}
	defer connection.Close()
	text, _ := connection.GetManagerProperty("Version") // no answer reads as 0
	return parseSystemdVersion(text)
}

// parseSystemdVersion reads such texts as "252.39-1~deb12u1" and "v255", in quotes.
func parseSystemdVersion(text string) int {
	text = strings.TrimLeft(text, `"v`)
	rest := strings.TrimLeft(text, "0123456789")
	version, _ := strconv.Atoi(strings.TrimSuffix(text, rest))
	return version
}
