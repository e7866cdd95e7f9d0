// Package ndfs reads and writes the tensors of checkpoints on local disk, S3 and
// HDFS. It also reads from the Hugging Face Hub and HTTPS. It is the library under the
// ndfs command, and needs neither cgo nor FUSE, except that [Client.Mount] needs FUSE.
// It runs on Linux.
//
// # Reading
//
// A [Client] holds the connections to stores and a cache on disk. Make one, and share
// it among goroutines. [Client.Open] reads only the header of a container, so it
// costs the same for a terabyte as for a megabyte:
//
//	client, err := ndfs.New(ndfs.Options{})
//	defer client.Close()
//	checkpoint, err := client.Open(ctx, "s3://models/gpt2/model.safetensors")
//	defer checkpoint.Close()
//	weight, err := checkpoint.Tensor("wte.weight")
//	rows, err := weight.View("0:128", "float16")
//	elements := make([]byte, rows.Info().Bytes)
//	err = rows.ReadAt(ctx, elements, 0)
//
// Only the last line fetches tensor data, and only that of those 128 rows. Elements
// always come little-endian and in C order, however they are stored. They are copied
// into the caller's memory. No mapping is handed out, because a mapping would kill
// the program if someone truncated its file.
//
// # Paths
//
// A path is what the ndfs command takes: a local path, or a file://, s3://, hdfs://,
// hf:// or https:// URL. It may go on into a container, as in
// "model.pt/fc.weight@0:10.npy". A file that a path names is taken for a container
// whatever its name, except by [Client.OpenFile]. A path inside a mount of ndfs is read
// by that mount's daemon, with the daemon's credentials and cache. A Client pins each
// hf:// revision when it first reaches it.
//
// # Versions
//
// A [Checkpoint] or a [File] is one version of its source. If the source is replaced,
// a read gives bytes of the old version, or else an error that wraps
// remote.ErrChanged. It never mixes two versions. Open the path again for the new one.
//
// # Writing
//
// [Client.Save] writes any tensors, from any checkpoints, as one container. Nobody
// sees the file until it is whole. Converting, merging, slicing and renaming are all
// an Open and a Save. Between the two, [Select], [StripPrefix], [CastFloats] and [Mean]
// make other tensors from those at hand. [Diff] compares two sets of them.
//
// # Errors
//
// Test an error with [errors.Is]. It wraps one of these where that applies:
//
//	fs.ErrNotExist         no such file, tensor or view in a path
//	fs.ErrPermission       the store refuses these credentials
//	fs.ErrExist            the destination of Save exists
//	fs.ErrInvalid          a malformed path, option or argument
//	fs.ErrClosed           the client, checkpoint or file has been closed
//	syscall.EISDIR         OpenFile of a directory, or Open of one with no single checkpoint
//	remote.ErrChanged      the source was replaced or deleted after it was opened
//	remote.ErrUnavailable  the store made no progress for Options.Timeout
//	format.ErrCorrupt      the container is damaged or cut short
//	format.ErrUnsupported  ndfs does not read such a file
//	format.ErrLimit        the container is over one of the limits in package format
package ndfs
