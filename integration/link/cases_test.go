package link_test

// benchCase is one way to read the checkpoint, and what ndfs must reach in it.
type benchCase struct {
	name, title, file string
	work              workload
	// check, if there is one, verifies the bytes of a workload that keeps none.
	check workload
	flags []string
	// variants are other ways to mount with ndfs. They have no targets.
	variants []contender
	targets  []target
	// mostFetched bounds the bytes fetched, as a share of the checkpoint. Zero is no bound.
	mostFetched float64
}

// target is the least speed of ndfs, as a multiple of its rivals'. Zero is no target.
type target struct {
	rivals
	least float64
}

// mostMemory bounds the daemon in every case, in MiB.
const mostMemory = 256

var cases = []benchCase{
	{
		name: "cat", title: "cat of the file", file: safetensors, work: cat, check: compareFile,
		targets: []target{{linkLimit, 0.7}, {mounts, 1.5}},
	},
	{
		name: "cat-small-cache", title: "cat with --cache-size 64M", file: safetensors, work: cat, check: compareFile,
		flags: []string{"--cache-size", "64M"}, targets: []target{{linkLimit, 0.6}}, mostFetched: 1.02,
	},
	{
		name: "numpy", title: "numpy.load of every tensor", file: safetensors, work: onTensors("numpy", 1),
		variants: []contender{ndfsCached}, targets: []target{{memoryLimit, 0.6}},
	},
	{
		name: "numpy-params", title: "numpy.load of every tensor, .params", file: params, work: onTensors("numpy", 1),
		variants: []contender{ndfsListed}, targets: []target{{memoryLimit, 0.6}},
	},
	{
		name: "mmap", title: "Every tensor by mmap, shuffled", file: safetensors, work: onTensors("mmap", 1),
		variants: []contender{ndfsCached}, targets: []target{{fileLimit, 0.6}}, mostFetched: 1.05,
	},
	{
		name: "mmap-params", title: "Every tensor by mmap, shuffled, .params", file: params, work: onTensors("mmap", 1),
		variants: []contender{ndfsListed}, targets: []target{{fileLimit, 0.6}}, mostFetched: 1.05,
	},
	{
		name: "mmap-threads", title: "Every tensor by mmap, shuffled, in 4 threads", file: safetensors, work: onTensors("mmap", 4),
		targets: []target{{fileLimit, 0}},
	},
	{
		name: "load", title: "ndfs.load", file: safetensors, work: onTensors("ndfs", 1),
		variants: []contender{ndfsListed}, targets: []target{{memoryLimit, 0.85}},
	},
	{
		name: "load-params", title: "ndfs.load, .params", file: params, work: onTensors("ndfs", 1),
		variants: []contender{ndfsListed}, targets: []target{{memoryLimit, 0.6}},
	},
	{
		name: "torch", title: "load_file and a copy of each tensor", file: safetensors, work: onFile("torch", 1),
		variants: []contender{ndfsUser}, targets: []target{{peers, 1.2}},
	},
	{
		name: "torch-again", title: "load_file and a copy, again in a new process", file: safetensors, work: again(onFile("torch", 1)),
		targets: []target{{localFile, 0.9}},
	},
	{
		name: "readers", title: "64 readers share out the tensors", file: safetensors, work: onTensors("numpy", 64),
		targets: []target{{memoryLimit, 0}},
	},
	{
		name: "readers-file", title: "64 readers share out the file", file: safetensors, work: onFile("parts", 64),
		targets: []target{{memoryLimit, 0}},
	},
}

func (c benchCase) contenders() []contender {
	all := append([]contender{ndfs}, c.variants...)
	for _, target := range c.targets {
		all = append(all, target.contenders...)
	}
	return all
}
