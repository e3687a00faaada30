package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"
)

// healthyAfter is how long a watch must last for earlier failures to be forgotten. A request that hangs ends sooner.
const healthyAfter = 2 * requestTimeout

// feed follows the objects of one collection that belong to this node.
type feed[O any, P objectPointer[O], T any] struct {
	client    *Client
	path      string
	field     string // the one that holds the node's name
	convert   func(P) T
	replace   func([]T)
	change    func(item T, deleted bool)
	connected func()

	version string // to resume from; empty to list again
	backoff Backoff
}

// run lists if need be, and then watches until the server or the context ends that.
func (f *feed[O, P, T]) run(ctx context.Context) error {
	node, err := f.client.NodeName(ctx)
	if err != nil {
		return err
	}
	path := f.path + "?fieldSelector=" + url.QueryEscape(f.field+"="+node)
	resuming := f.version != ""
	if !resuming {
		if err := f.list(ctx, path); err != nil {
			return err
		}
	}
	began := time.Now()
	err = f.watch(ctx, path)
	if time.Since(began) > healthyAfter {
		f.backoff.Reset()
	}
	if StatusCode(err) == http.StatusGone {
		// A restarted API server says this of every old version. It is no reason to wait.
		f.version = ""
		if resuming {
			return f.run(ctx)
		}
	}
	if err == nil && time.Since(began) < time.Second {
		return fmt.Errorf("watch %s: the server ended it at once", f.path)
	}
	return err
}

func (f *feed[O, P, T]) list(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, f.client.requestTimeout)
	defer cancel()
	// Version 0 is served from the API server's cache, and costs etcd nothing.
	reply, err := f.client.open(ctx, http.MethodGet, path+"&resourceVersion=0", "", nil)
	if err != nil {
		return err
	}
	defer reply.Close()
	listed, err := decodeList(reply, f.convert)
	if err != nil {
		return fmt.Errorf("list %s: %w", f.path, cmp.Or(ctx.Err(), err))
	}
	f.version = listed.version
	f.replace(listed.items)
	return nil
}

func (f *feed[O, P, T]) watch(ctx context.Context, path string) error {
	seconds := 300 + rand.N(300)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+f.client.requestTimeout)
	defer cancel()
	path += fmt.Sprintf("&watch=true&allowWatchBookmarks=true&timeoutSeconds=%d", seconds)
	path += "&resourceVersion=" + url.QueryEscape(f.version)
	reply, err := f.client.open(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return err
	}
	defer reply.Close()
	f.connected()
	return f.readEvents(newStream(reply))
}

func (f *feed[O, P, T]) readEvents(events *stream) error {
	for {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		_, err := events.next(&event)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("watch %s: %w", f.path, err)
		}
		if event.Type == "ERROR" {
			status := &StatusError{Request: "watch " + f.path}
			_ = json.Unmarshal(event.Object, status) // a Status has a code and a message
			f.version = ""
			return status
		}
		item := P(new(O))
		item.object().Fault = json.Unmarshal(event.Object, item)
		f.version = item.object().Metadata.ResourceVersion
		if event.Type != "BOOKMARK" {
			f.change(f.convert(item), event.Type == "DELETED")
		}
	}
}

// Follow watches the object in a cluster-scoped collection that is named after this node, until the context ends.
// It calls update with nil while there is no such object, and health with nil whenever the watch is up.
func Follow[O any, P objectPointer[O]](
	ctx context.Context, client *Client, path string, update func(P), health func(error),
) {
	f := feed[O, P, P]{
		client:  client,
		path:    path,
		field:   "metadata.name",
		convert: func(item P) P { return item },
		replace: func(items []P) {
			var item P
			if len(items) > 0 {
				item = items[0]
			}
			update(item)
		},
		connected: func() { health(nil) },
		change: func(item P, deleted bool) {
			if deleted {
				item = nil
			}
			update(item)
		},
	}
	for ctx.Err() == nil {
		err := f.run(ctx)
		if err != nil && ctx.Err() == nil {
			health(err)
			sleep(ctx, f.backoff.Next(err), nil)
		}
	}
}
