package koordinator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/ebbd/ebbd/daemon/kube"
)

// need is what the agent does with one collection.
type need struct {
	path        string
	verbs       []string
	statusVerbs []string
}

var needs = []need{
	{path: sloPath, verbs: []string{"list", "watch"}},
	{path: metricPath, verbs: []string{"list", "watch"}, statusVerbs: []string{"patch"}},
	{path: topologyPath, verbs: []string{"list", "watch", "create", "patch"}},
}

// group reads "/apis/group/version/resource".
func (n need) group() string { return strings.Split(n.path, "/")[2] }

func (n need) resource() string { return path.Base(n.path) }

func (n need) permissions() []kube.Permission {
	var permissions []kube.Permission
	permission := kube.Permission{Group: n.group(), Resource: n.resource()}
	for _, verb := range n.verbs {
		permission.Verb = verb
		permissions = append(permissions, permission)
	}
	permission.Subresource = "status"
	for _, verb := range n.statusVerbs {
		permission.Verb = verb
		permissions = append(permissions, permission)
	}
	return permissions
}

func (n need) isServed(ctx context.Context, client *kube.Client) (bool, error) {
	var served struct{ Resources []struct{ Name string } }
	err := client.Send(ctx, http.MethodGet, path.Dir(n.path), "", nil, &served)
	if err != nil && kube.StatusCode(err) != http.StatusNotFound {
		return false, err
	}
	for _, resource := range served.Resources {
		if resource.Name == n.resource() {
			return true, nil
		}
	}
	return false, nil
}

// CheckAccess names each missing CRD and permission.
func CheckAccess(ctx context.Context, client *kube.Client) error {
	var errs []error
	for _, need := range needs {
		served, err := need.isServed(ctx, client)
		if err != nil {
			return err
		}
		if !served {
			errs = append(errs, fmt.Errorf("missing CRD: %s.%s", need.resource(), need.group()))
		}
		for _, permission := range need.permissions() {
			errs = append(errs, client.Check(ctx, permission))
		}
	}
	return errors.Join(errs...)
}

// CheckFeatures names what the NodeSLO turns on that ebbd does not act on. A NodeSLO that cannot be read is
// CheckAccess's to report.
func CheckFeatures(ctx context.Context, client *kube.Client) error {
	var list struct{ Items []*nodeSLO }
	node, _ := client.NodeName(ctx)
	query := "?fieldSelector=" + url.QueryEscape("metadata.name="+node)
	_ = client.Send(ctx, http.MethodGet, sloPath+query, "", nil, &list)
	if len(list.Items) == 0 {
		return nil
	}
	return list.Items[0].unsupported()
}
