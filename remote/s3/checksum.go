package s3

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"hash"
	"hash/crc32"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"ndfs/remote"
)

// checksum returns the value of one of two headers, and nil for the other.
func (u *upload) checksum(p *part) (contentMD5, checksumCRC32 *string) {
	if u.usesCRC {
		return nil, digest(crc32.NewIEEE(), p)
	}
	return digest(md5.New(), p), nil
}

func digest(sum hash.Hash, p *part) *string {
	for i, c := range p.chunks {
		sum.Write(c.data[:min(chunkSize, p.size-i*chunkSize)])
	}
	return aws.String(base64.StdEncoding.EncodeToString(sum.Sum(nil)))
}

// beginWithChecksum starts a multipart upload, and chooses the checksum of its parts.
// MD5 would cost more than all the rest of the upload. But a store may refuse CRC32,
// or ignore it and so check nothing. CRC32 is used only if the store confirms it.
func (u *upload) beginWithChecksum(ctx context.Context) error {
	if !u.store.lacksCRC.Load() {
		out, err := u.begin(ctx, s3.CreateMultipartUploadInput{ChecksumAlgorithm: types.ChecksumAlgorithmCrc32})
		switch {
		case err == nil && (u.usesCRC || out.ChecksumAlgorithm == types.ChecksumAlgorithmCrc32):
			u.usesCRC = true
			return nil
		case err == nil:
			// The store might still expect CRC32 for this upload.
			_ = u.abort(ctx) // it holds no bytes
		case u.usesCRC || replyOf(err) == nil || errors.Is(err, remote.ErrUnavailable):
			return err
		}
	}
	_, err := u.begin(ctx, s3.CreateMultipartUploadInput{})
	if err == nil {
		u.store.lacksCRC.Store(true)
	}
	return err
}
