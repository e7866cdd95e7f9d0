package remote_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"ndfs/internal/testkit/formattest"
)

// checkpoint is a transformer's weights as an MXNet list, whose names follow all the data.
type checkpoint struct {
	data    []byte
	tensors []tensor
}

type tensor struct {
	name   string
	offset int64
	data   []byte
}

// newCheckpoint has an embedding and 16 tensors a layer. Width 768 and 24 layers make 705 MB.
func newCheckpoint(seed byte, width int64, layers int) *checkpoint {
	names, shapes := []string{"embed"}, [][]int64{{8192, width}}
	add := func(layer int, part string, weight ...int64) {
		names = append(names, fmt.Sprintf("l%d.%s.weight", layer, part), fmt.Sprintf("l%d.%s.bias", layer, part))
		shapes = append(shapes, weight, weight[:1])
	}
	for layer := range layers {
		for _, part := range []string{"q", "k", "v", "o"} {
			add(layer, part, width, width)
		}
		add(layer, "norm1", width)
		add(layer, "up", 4*width, width)
		add(layer, "down", width, 4*width)
		add(layer, "norm2", width)
	}
	return pack(seed, names, shapes)
}

func pack(seed byte, names []string, shapes [][]int64) *checkpoint {
	const listMagic, recordMagic, dense, cpu, float32Flag = 0x112, 0xF993FAC9, 0, 1, 0
	le := binary.LittleEndian
	lengths, room := make([]int64, len(shapes)), int64(64)
	for i, shape := range shapes {
		lengths[i] = 4
		for _, n := range shape {
			lengths[i] *= n
		}
		room += lengths[i] + 128
	}
	c := &checkpoint{data: append(make([]byte, 0, room), formattest.Pack(le, []int64{listMagic, 0, int64(len(names))})...)}
	noise := rand.NewChaCha8([32]byte{seed})
	for i, shape := range shapes {
		c.data = append(c.data, formattest.Pack(le, []uint32{recordMagic, dense, uint32(len(shape))}, shape, []uint32{cpu, 0, float32Flag})...)
		offset := int64(len(c.data))
		c.data = c.data[:offset+lengths[i]]
		_, _ = noise.Read(c.data[offset:]) // never fails
		c.tensors = append(c.tensors, tensor{names[i], offset, c.data[offset:]})
	}
	c.data = le.AppendUint64(c.data, uint64(len(names)))
	for _, name := range names {
		c.data = append(le.AppendUint64(c.data, uint64(len(name))), name...)
	}
	return c
}

func (c *checkpoint) size() int64 { return int64(len(c.data)) }

func (c *checkpoint) shuffled(seed uint64) []tensor {
	order := make([]tensor, len(c.tensors))
	for i, j := range rand.New(rand.NewPCG(seed, 0)).Perm(len(order)) {
		order[i] = c.tensors[j]
	}
	return order
}

func (c *checkpoint) tensor(name string) tensor {
	for _, t := range c.tensors {
		if t.name == name {
			return t
		}
	}
	panic("no tensor " + name)
}
