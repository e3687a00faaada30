package cgroupfs

// NetworkLacks says why the network cannot be limited in this layout, if so.
func (l *Layout) NetworkLacks() string {
	if l.Unified == "" {
		return "not measured or limited: that needs cgroup v2, alone or mounted beside v1"
	}
	return ""
}

// SocketDir is the directory that the group's sockets belong to. Beside v1, it can be made after the others.
func (d Dir) SocketDir() string { return d.layout.Unified + d.path }
