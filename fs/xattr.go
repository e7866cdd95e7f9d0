package fs

import (
	"encoding/json"

	"github.com/hanwen/go-fuse/v2/fuse"

	"ndfs/internal/tree"
)

// The extended attributes.
const (
	dtypeAttr  = "user.ndfs.dtype"
	shapeAttr  = "user.ndfs.shape"
	socketAttr = "user.ndfs.socket"
	// pathAttr is a file's path in the mount. It is not listed, so that tools do not
	// copy it to another file, where it would be wrong.
	pathAttr = "user.ndfs.path"
)

func (f *filesystem) GetXAttr(cancel <-chan struct{}, in *fuse.InHeader, name string, dest []byte) (uint32, fuse.Status) {
	switch n := f.inodes.get(in.NodeId); {
	case name == pathAttr:
		return reply(dest, f.inodes.path(n))
	case name == socketAttr && f.opts.Socket != "":
		return reply(dest, f.opts.Socket)
	case name != dtypeAttr && name != shapeAttr || !n.isTensor:
		return 0, fuse.ENOATTR
	}
	r := f.begin("getxattr", cancel, in)
	node, err := r.node()
	if status := r.end(err); !status.Ok() {
		return 0, status
	}
	tensor := node.(*tree.TensorFile).View()
	if name == dtypeAttr {
		return reply(dest, tensor.DType().String())
	}
	shape, _ := json.Marshal(append([]int64{}, tensor.Shape()...)) // integers always encode
	return reply(dest, string(shape))
}

func (f *filesystem) ListXAttr(_ <-chan struct{}, in *fuse.InHeader, dest []byte) (uint32, fuse.Status) {
	var names string
	if f.inodes.get(in.NodeId).isTensor {
		names = dtypeAttr + "\x00" + shapeAttr + "\x00"
	}
	if f.opts.Socket != "" {
		names += socketAttr + "\x00"
	}
	return reply(dest, names)
}

// reply copies value to dest, and returns its size. If value does not fit, the status
// is ERANGE. Callers first pass an empty buffer to learn the size.
func reply(dest []byte, value string) (uint32, fuse.Status) {
	if copy(dest, value) < len(value) {
		return uint32(len(value)), fuse.ERANGE
	}
	return uint32(len(value)), fuse.OK
}
