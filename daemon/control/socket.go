// Package control is the socket between the daemon and its verbs, and the data that crosses it.
package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// DefaultRunDir holds the socket, the lock and the undo record, all of which end at a reboot as cgroups do.
const DefaultRunDir = "/run/ebbd"

const (
	socketFile = "control.sock"
	timeout    = 10 * time.Second

	maxRequestBytes = 4096
)

// Errors of a verb that finds no daemon, and of a second daemon.
var (
	ErrNotRunning = errors.New("ebbd is not running; see `systemctl status ebbd`, or try `ebbd doctor`")
	ErrRunning    = errors.New("ebbd is running already")
)

// Request is one verb.
type Request struct {
	Verb  string        `json:"verb"`
	Pod   string        `json:"pod,omitempty"`   // for explain
	For   time.Duration `json:"for,omitempty"`   // for hold
	Evict bool          `json:"evict,omitempty"` // for drain
}

type reply[T any] struct {
	Error  string `json:"error,omitempty"`
	Result T      `json:"result"`
}

// Lock keeps a second process from writing cgroups, until the file is closed or the process ends.
func Lock(runDir string) (*os.File, error) {
	if err := os.MkdirAll(runDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(runDir, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		file.Close()
		return nil, fmt.Errorf("%w: it holds %s", ErrRunning, file.Name())
	}
	return file, nil
}

// Serve answers requests until the listener is closed. The caller holds the lock.
func Serve(runDir string, answer func(Request) (any, error)) (io.Closer, error) {
	path := filepath.Join(runDir, socketFile)
	os.Remove(path)
	// The socket is root's alone from its first moment.
	mask := syscall.Umask(0o077)
	listener, err := net.Listen("unix", path)
	syscall.Umask(mask)
	if err != nil {
		return nil, err
	}
	go func() {
		for {
			connection, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(100 * time.Millisecond) // out of descriptors
				continue
			}
			go serve(connection, answer)
		}
	}()
	return listener, nil
}

func serve(connection net.Conn, answer func(Request) (any, error)) {
	defer connection.Close()
	var request Request
	var out reply[any]
	_ = connection.SetDeadline(time.Now().Add(timeout)) // fails only on a closed connection, as the read then does
	err := json.NewDecoder(io.LimitReader(connection, maxRequestBytes)).Decode(&request)
	if err == nil {
		out.Result, err = answer(request)
	}
	if err != nil {
		out = reply[any]{Error: err.Error()}
	}
	_ = json.NewEncoder(connection).Encode(out) // the asker has gone
}

// Ask sends one request to the daemon.
func Ask[T any](runDir string, request Request) (T, error) {
	var in reply[T]
	connection, err := net.DialTimeout("unix", filepath.Join(runDir, socketFile), timeout)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return in.Result, ErrNotRunning
	case errors.Is(err, fs.ErrPermission):
		return in.Result, fmt.Errorf("only root may ask ebbd; try sudo (%w)", fs.ErrPermission)
	case err != nil:
		return in.Result, err
	}
	defer connection.Close()
	_ = connection.SetDeadline(time.Now().Add(timeout)) // fails only on a closed connection, as the write then does
	err = json.NewEncoder(connection).Encode(request)
	if err == nil {
		err = json.NewDecoder(connection).Decode(&in)
	}
	if err != nil {
		return in.Result, fmt.Errorf("ebbd did not answer: %w", err)
	}
	if in.Error != "" {
		return in.Result, errors.New(in.Error)
	}
	return in.Result, nil
}
