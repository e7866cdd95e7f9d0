// Package fdconn passes JSON messages and open files over a Unix stream socket.
//
// A frame starts with three little-endian 32-bit numbers: the length of the body,
// the call number and the count of files. The body follows. The files are attached
// to the frame's first byte. A reply has the number of its call, and a message
// with the number 0 expects no reply.
package fdconn

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// MaxFiles is the most files that one message may carry.
	MaxFiles    = 32
	headerBytes = 12
	maxBody     = 256 << 20
)

// Message is one frame. Its receiver owns the files.
type Message struct {
	Call  uint32
	Files []*os.File
	body  []byte
}

// Decode stores the body in v.
func (m Message) Decode(v any) error { return json.Unmarshal(m.body, v) }

// Close closes the files.
func (m Message) Close() {
	for _, file := range m.Files {
		_ = file.Close()
	}
}

// Conn is one end of a socket. Any goroutine may send, and one may receive.
type Conn struct {
	socket  *net.UnixConn
	sending sync.Mutex
}

// New returns a connection that owns the socket.
func New(socket *net.UnixConn) *Conn { return &Conn{socket: socket} }

// FromFile returns a connection for a socket that is held as a file. It closes the
// file, even if it fails.
func FromFile(file *os.File) (*Conn, error) {
	defer file.Close()
	socket, err := Socket(file)
	if err != nil {
		return nil, err
	}
	return New(socket), nil
}

// Socket returns a copy of a Unix socket that is held as a file.
func Socket(file *os.File) (*net.UnixConn, error) {
	socket, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	if socket, ok := socket.(*net.UnixConn); ok {
		return socket, nil
	}
	return nil, errors.Join(fmt.Errorf("%s is not a Unix socket", file.Name()), socket.Close())
}

// Pair returns a connection, and its other end as a file for a child process.
func Pair() (*Conn, *os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(ends[1]), "socket")
	ours, err := FromFile(os.NewFile(uintptr(ends[0]), "socket"))
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// Close ends the connection. Any Send or Receive in progress then fails.
func (c *Conn) Close() { _ = c.socket.Close() }

// Send writes one message. The caller still owns the files.
func (c *Conn) Send(call uint32, v any, files ...*os.File) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	frame := make([]byte, 0, headerBytes+len(body))
	for _, number := range []uint32{uint32(len(body)), call, uint32(len(files))} {
		frame = binary.LittleEndian.AppendUint32(frame, number)
	}
	frame = append(frame, body...)

	c.sending.Lock()
	defer c.sending.Unlock()
	defer runtime.KeepAlive(files)
	n, _, err := c.socket.WriteMsgUnix(frame, rights(files), nil)
	if err == nil && n < len(frame) {
		_, err = c.socket.Write(frame[n:])
	}
	return err
}

func rights(files []*os.File) []byte {
	if len(files) == 0 {
		return nil
	}
	descriptors := make([]int, len(files))
	for i, file := range files {
		descriptors[i] = int(file.Fd())
	}
	return unix.UnixRights(descriptors...)
}

// Receive reads one message.
func (c *Conn) Receive() (Message, error) {
	header, control := make([]byte, headerBytes), make([]byte, unix.CmsgSpace(4*MaxFiles))
	n, controlBytes, _, _, err := c.socket.ReadMsgUnix(header, control)
	if err != nil {
		return Message{}, err
	}
	message := Message{Files: filesIn(control[:controlBytes])}
	if _, err = io.ReadFull(c.socket, header[n:]); err == nil {
		err = c.readBody(header, &message)
	}
	if err != nil {
		message.Close()
		return Message{}, err
	}
	return message, nil
}

func (c *Conn) readBody(header []byte, message *Message) (err error) {
	length, files := binary.LittleEndian.Uint32(header), binary.LittleEndian.Uint32(header[8:])
	message.Call = binary.LittleEndian.Uint32(header[4:])
	if length > maxBody {
		return fmt.Errorf("a message of %d bytes, and at most %d are allowed", length, maxBody)
	}
	if int(files) != len(message.Files) {
		return fmt.Errorf("%d of %d descriptors arrived: too many files may be open", len(message.Files), files)
	}
	// The buffer grows as the body arrives, so a wrong length allocates nothing.
	message.body, err = io.ReadAll(io.LimitReader(c.socket, int64(length)))
	if err == nil && len(message.body) < int(length) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func filesIn(control []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(control) // written by the kernel
	for _, message := range messages {
		descriptors, _ := unix.ParseUnixRights(&message)
		for _, descriptor := range descriptors {
			files = append(files, os.NewFile(uintptr(descriptor), "a received file"))
		}
	}
	return files
}
