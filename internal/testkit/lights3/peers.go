package lights3

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"ndfs/internal/testkit"
)

// Command returns a command that ends with ctx, and knows no store but this server.
// Its Stderr is a *strings.Builder.
func (s *Server) Command(ctx context.Context, home, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "AWS_REGION=us-east-1"}
	for _, pair := range s.Env() {
		if !strings.HasSuffix(pair, "=") { // some peers take an empty value for a setting
			cmd.Env = append(cmd.Env, pair)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} // so that a peer unmounts
	cmd.WaitDelay = 5 * time.Second
	cmd.Stderr = new(strings.Builder)
	return cmd
}

// Rclone returns the command that keeps the bucket mounted at dir, for testkit.MountWith.
func (s *Server) Rclone(ctx context.Context, t testing.TB, home, dir string, flags ...string) *exec.Cmd {
	return s.Command(ctx, home, testkit.Tool(t, "conda/bin/rclone"), append([]string{
		"mount", ":s3:" + Bucket, dir, "--config", os.DevNull, "--s3-provider", "Minio", "--s3-endpoint", s.Endpoint(), "--s3-env-auth",
	}, flags...)...)
}

// S3FS is Rclone for s3fs. options are joined by commas.
func (s *Server) S3FS(ctx context.Context, home, dir, options string) *exec.Cmd {
	cmd := s.Command(ctx, home, "s3fs", Bucket, dir, "-f", "-o", options+",use_path_request_style,url="+s.Endpoint())
	cmd.Env = append(cmd.Env, "AWSACCESSKEYID=light", "AWSSECRETACCESSKEY=light")
	return cmd
}
