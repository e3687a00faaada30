package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	maxStatusBytes       = 8 << 10
	maxRetryAfterSeconds = 600
)

// StatusError is a reply other than 2xx.
type StatusError struct {
	Request    string
	Code       int
	Message    string
	RetryAfter time.Duration
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s: %d %s: %.300s", e.Request, e.Code, http.StatusText(e.Code), e.Message)
}

// StatusCode returns the HTTP status behind an error, or 0.
func StatusCode(err error) int {
	if status, is := errors.AsType[*StatusError](err); is {
		return status.Code
	}
	return 0
}

func readStatusError(request string, reply *http.Response) *StatusError {
	text, _ := io.ReadAll(io.LimitReader(reply.Body, maxStatusBytes)) // the code is what matters
	var status struct{ Message string }
	_ = json.Unmarshal(text, &status) // kubelet answers in plain text
	seconds, _ := strconv.Atoi(reply.Header.Get("Retry-After"))
	return &StatusError{
		Request:    request,
		Code:       reply.StatusCode,
		Message:    cmp.Or(status.Message, strings.TrimSpace(string(text))),
		RetryAfter: time.Duration(min(seconds, maxRetryAfterSeconds)) * time.Second,
	}
}
