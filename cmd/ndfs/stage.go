package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ndfs/accel"
	"ndfs/internal/errkind"
	"ndfs/internal/resolve"
	"ndfs/internal/text"
	"ndfs/internal/wire"
)

func init() { register(newStageCommand) }

func newStageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stage PATH --device cuda:N",
		Short: "Hold tensors in GPU memory, for jobs to share",
		Long: `Have the daemon copy a container, or one tensor or view, to a GPU, and hold it there
until ndfs unstage. Jobs that call ndfs.share then attach to that copy. PATH lies in
a mount, or with --socket is relative to that daemon's source.`,
		Example: `  ndfs stage /mnt/m/model.safetensors --device cuda:0 --verify
  ndfs stage /mnt/m/model.safetensors/embedding@bfloat16.npy --device cuda:1`,
		Args: takes("PATH"),
	}
	flags := addStagingFlags(cmd.Flags(), "copy to the GPU `cuda:N`, as this process numbers them")
	verify := cmd.Flags().Bool("verify", false, "copy the tensors back, and compare them with the source")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !cmd.Flags().Changed("device") {
			return errkind.Invalidf("stage needs to know which GPU: add --device cuda:N")
		}
		device, err := findDevice(flags.device)
		if err != nil {
			return err
		}
		daemon, path, err := flags.findDaemon(args[0])
		if err != nil {
			return err
		}
		var bar stagingBar
		staged, err := daemon.Stage(cmd.Context(), path, device, *verify, bar.show)
		bar.finish()
		if err != nil {
			return err
		}
		if *verify {
			fmt.Print("verified and ")
		}
		return printLine("staged %s", stagedString(staged))
	}
	return cmd
}

// stagingFlags are those of stage and unstage.
type stagingFlags struct{ device, socket string }

func addStagingFlags(flags *pflag.FlagSet, deviceUsage string) *stagingFlags {
	f := new(stagingFlags)
	flags.StringVar(&f.device, "device", "", deviceUsage)
	flags.StringVar(&f.socket, "socket", "", "ask the daemon at the socket `FILE`, and take PATH as relative to its source")
	return f
}

// findDevice turns this process's number for a GPU into its UUID, which the daemon knows too.
func findDevice(name string) (string, error) {
	digits, isCUDA := strings.CutPrefix(name, "cuda:")
	number, err := strconv.ParseUint(digits, 10, 31)
	if !isCUDA || err != nil {
		return "", errkind.Invalidf("--device was given %q: expected cuda:N, such as cuda:0", name)
	}
	_, devices, err := accel.Probe()
	if err != nil {
		return "", err
	}
	if int(number) >= len(devices) {
		return "", fmt.Errorf("there is no %s: this process sees %s", name, text.Count(len(devices), "GPU"))
	}
	return devices[number].UUID.String(), nil
}

// findDaemon returns the daemon that serves a PATH, and the path from its root.
func (f *stagingFlags) findDaemon(name string) (wire.Client, string, error) {
	if f.socket != "" {
		return wire.Client(f.socket), name, nil
	}
	return resolve.Daemon(name)
}

// stagingBar shows the upload, and then the comparison.
type stagingBar struct {
	progress
	last wire.Progress
}

func (b *stagingBar) show(now wire.Progress) {
	if now.Total != b.last.Total || now.Verifying != b.last.Verifying {
		b.finish()
		what := "staging"
		if now.Verifying {
			what = "verifying"
		}
		b.progress, b.last.Done = newProgress(what, now.Total), 0
	}
	b.add(now.Done - b.last.Done)
	b.last = now
}

func stagedString(s wire.Staged) string {
	return fmt.Sprintf("%s: %s, %s on %s", text.Printable(s.Path), text.Count(s.Tensors, "tensor"), text.Size(s.Bytes), s.Device)
}

// stagedState says what keeps a copy on its device.
func stagedState(s wire.Staged) string {
	switch {
	case !s.Ready:
		return "uploading"
	case s.Held:
		return "held, " + text.Count(s.Jobs, "job")
	case s.Jobs > 0:
		return text.Count(s.Jobs, "job")
	}
	return "idle"
}
