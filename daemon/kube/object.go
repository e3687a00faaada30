package kube

// Metadata is the part of an object's metadata that ebbd reads.
type Metadata struct {
	Name              string                       `json:"name"`
	Namespace         string                       `json:"namespace"`
	UID               string                       `json:"uid"`
	ResourceVersion   string                       `json:"resourceVersion"`
	Generation        int64                        `json:"generation"`
	DeletionTimestamp string                       `json:"deletionTimestamp"`
	Labels            map[string]string            `json:"labels"`
	Annotations       map[string]string            `json:"annotations"`
	OwnerReferences   array[struct{ Kind string }] `json:"ownerReferences"`
}

// Object is embedded in each type that can be listed and watched.
type Object struct {
	Metadata Metadata `json:"metadata"`
	// Fault says which field had the wrong type. The others were read.
	Fault error `json:"-"`
}

func (o *Object) object() *Object { return o }

// objectPointer is a pointer to a type that embeds Object.
type objectPointer[O any] interface {
	*O
	object() *Object
}
