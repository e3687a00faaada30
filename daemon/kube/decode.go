package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// Replies are decoded an object at a time, so these bound the memory that any server can make ebbd use.
const (
	maxObjectBytes = 20 << 20 // a request may have 3 MiB, and JSON can spell each of its bytes with six
	maxListBytes   = 256 << 20
	maxListItems   = 20_000
	maxArrayItems  = 100_000 // more than fit into a request
)

// array is a list within an object. Without a bound, three bytes of JSON could each become a large struct.
type array[T any] []T

func (a *array[T]) UnmarshalJSON(text []byte) error {
	if bytes.Count(text, []byte(",")) >= maxArrayItems {
		var items []struct{}             // these take no memory
		_ = json.Unmarshal(text, &items) // the full decoding reports a fault
		if len(items) > maxArrayItems {
			return fmt.Errorf("an array has more than %d items", maxArrayItems)
		}
	}
	return json.Unmarshal(text, (*[]T)(a))
}

// stream decodes JSON values of bounded size.
type stream struct {
	*json.Decoder
	source io.Reader
	read   int64 // bytes so far
	limit  int64 // where the current value must have ended
}

func newStream(source io.Reader) *stream {
	s := &stream{source: source, limit: maxObjectBytes}
	s.Decoder = json.NewDecoder(s)
	return s
}

func (s *stream) Read(buffer []byte) (int, error) {
	if s.read > s.limit {
		return 0, fmt.Errorf("an object is larger than %d MiB", maxObjectBytes>>20)
	}
	size, err := s.source.Read(buffer)
	s.read += int64(size)
	return size, err
}

// next decodes one value. A field of the wrong type spoils only itself, and comes back as the fault.
func (s *stream) next(into any) (fault, err error) {
	s.limit = s.InputOffset() + maxObjectBytes
	err = s.Decode(into)
	if mistyped, is := errors.AsType[*json.UnmarshalTypeError](err); is {
		return fmt.Errorf("field %s has the wrong type", mistyped.Field), nil
	}
	return nil, err
}

var errNoList = errors.New("the reply is not a list of objects")

// list is a collection's items, converted, and the version to watch it from.
type list[T any] struct {
	items   []T
	version string
}

// decodeList converts each item as it arrives. An error is never taken for an empty list.
func decodeList[O any, P objectPointer[O], T any](source io.Reader, convert func(P) T) (list[T], error) {
	s := newStream(source)
	token, err := s.Token()
	if token != json.Delim('{') {
		return list[T]{}, errors.Join(errNoList, err)
	}
	decoded, err := decodeMembers(s, convert)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return list[T]{}, errors.New("the list is cut short")
	}
	return decoded, err
}

// decodeMembers reads the rest of a list's object, after its opening brace.
func decodeMembers[O any, P objectPointer[O], T any](s *stream, convert func(P) T) (list[T], error) {
	var items []T
	var metadata Metadata
	hasItems := false
	for s.More() {
		key, err := s.Token()
		if err != nil {
			return list[T]{}, err
		}
		if s.read > maxListBytes {
			return list[T]{}, fmt.Errorf("the list is larger than %d MiB", maxListBytes>>20)
		}
		switch key {
		case "items":
			items, err = decodeItems(s, convert)
			hasItems = true
		case "metadata":
			_, err = s.next(&metadata)
		default:
			_, err = s.next(new(struct{}))
		}
		if err != nil {
			return list[T]{}, err
		}
	}
	if _, err := s.Token(); err != nil {
		return list[T]{}, err
	}
	if !hasItems {
		return list[T]{}, errNoList
	}
	return list[T]{items: items, version: metadata.ResourceVersion}, nil
}

func decodeItems[O any, P objectPointer[O], T any](s *stream, convert func(P) T) ([]T, error) {
	token, err := s.Token()
	switch {
	case err != nil:
		return nil, err
	case token == nil: // kubelet writes null for no pods
		return nil, nil
	case token != json.Delim('['):
		return nil, errNoList
	}
	var items []T
	for s.More() {
		if len(items) == maxListItems || s.read > maxListBytes {
			return nil, fmt.Errorf("the list has more than %d objects or %d MiB", maxListItems, maxListBytes>>20)
		}
		item := P(new(O))
		fault, err := s.next(item)
		if err != nil {
			return nil, err
		}
		item.object().Fault = fault
		items = append(items, convert(item))
	}
	_, err = s.Token()
	return items, err
}
