//go:build cgo

package helper

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"ndfs/accel/internal/cuda"
	"ndfs/internal/fdconn"
)

type server struct {
	// The first request finds the devices.
	finding    sync.Once
	devices    map[[16]byte]*device
	findingErr error

	// mu guards the fields below. It is never held during a call of the driver.
	mu           sync.Mutex
	transfers    map[int]transfer
	lastTransfer int
}

// Serve is the helper's main function. It answers requests concurrently, until the
// daemon closes the socket or dies.
func Serve() error {
	conn, err := fdconn.FromFile(os.NewFile(socketDescriptor, "the daemon's socket"))
	if err != nil {
		return fmt.Errorf("only the daemon starts the CUDA helper: %w", err)
	}
	s := &server{transfers: make(map[int]transfer)}
	var answering sync.WaitGroup
	for {
		message, err := conn.Receive()
		if err != nil {
			break
		}
		answering.Go(func() { s.answer(conn, message) })
	}
	conn.Close()
	closed := make(chan error, 1)
	go func() {
		answering.Wait()
		closed <- s.close()
	}()
	select {
	case err := <-closed:
		return err
	case <-time.After(exitGrace):
		return errors.New("the CUDA driver does not return")
	}
}

func (s *server) answer(conn *fdconn.Conn, message fdconn.Message) {
	var (
		request Request
		reply   Reply
		output  fdconn.Message
	)
	err := message.Decode(&request)
	if err == nil {
		output.Files, err = s.perform(request, message.Files, &reply)
	}
	// Close the files before replying. Once it has the reply, the daemon assumes
	// that the helper no longer holds their cache pins or device memory.
	message.Close()
	defer output.Close()
	if err != nil {
		reply.Error = err.Error()
		if failed, ok := errors.AsType[*cuda.Error](err); ok && !failed.OutOfMemory() {
			reply.Broken = true
		}
	}
	if conn.Send(message.Call, reply, output.Files...) != nil {
		conn.Close()
	}
}

func (s *server) perform(request Request, files []*os.File, reply *Reply) ([]*os.File, error) {
	switch request.Op {
	case Describe, Allocate, Import:
		return nil, s.begin(request, files, reply)
	}
	s.mu.Lock()
	t, ok := s.transfers[request.Transfer]
	if request.Op == Export || request.Op == Drop {
		delete(s.transfers, request.Transfer)
	}
	s.mu.Unlock()
	switch {
	case !ok:
		return nil, fmt.Errorf("there is no transfer %d", request.Transfer)
	case request.Op == Write:
		return nil, t.write(chunk{request.Ranges, files})
	case request.Op == Compare:
		err := t.compare(chunk{request.Ranges, files})
		reply.Differs = errors.Is(err, errDiffers)
		return nil, err
	case request.Op == Export:
		file, err := t.memory.Export()
		if err != nil {
			return nil, errors.Join(err, t.memory.Close())
		}
		return []*os.File{file}, t.memory.Close()
	}
	return nil, t.memory.Close()
}

func (s *server) begin(request Request, files []*os.File, reply *Reply) error {
	device, err := s.device(request.Device, reply)
	if err != nil {
		return err
	}
	if request.Op == Describe {
		reply.Memory = device.Memory
		reply.Granularity, err = device.Granularity()
		return err
	}
	if err := device.open(); err != nil {
		reply.Full = outOfMemory(err)
		return err
	}
	t := transfer{device: device, size: request.Size}
	if request.Op == Import {
		t.memory, err = device.context.Import(files[0], request.Size)
	} else {
		t.memory, err = device.context.Allocate(request.Size)
	}
	if reply.Full = outOfMemory(err); reply.Full {
		reply.Available, _ = device.context.Available() // only for the message
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastTransfer++
	s.transfers[s.lastTransfer], reply.Transfer = t, s.lastTransfer
	return nil
}

func outOfMemory(err error) bool {
	failed, ok := errors.AsType[*cuda.Error](err)
	return ok && failed.OutOfMemory()
}

// device returns a device that can be staged on.
func (s *server) device(uuid [16]byte, reply *Reply) (*device, error) {
	s.finding.Do(func() { s.devices, s.findingErr = findDevices() })
	switch device := s.devices[uuid]; {
	case s.findingErr != nil:
		reply.Broken = true // a new process will look again
		return nil, s.findingErr
	case device == nil:
		return nil, errors.New("the daemon cannot see that device: compare its CUDA_VISIBLE_DEVICES with yours")
	case device.Unusable != nil:
		return nil, fmt.Errorf("%s: %w", device.Name, device.Unusable)
	default:
		return device, nil
	}
}

func (s *server) close() error {
	var problems []error
	for _, t := range s.transfers {
		problems = append(problems, t.memory.Close())
	}
	for _, device := range s.devices {
		problems = append(problems, device.close())
	}
	return errors.Join(problems...)
}
