package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/portd/portd/internal/server/auth"
)

func keygenCommand() *cobra.Command {
	var given []string
	var hosts auth.APIHosts
	var dir string
	command := &cobra.Command{
		Use:   "keygen [--api HOST,... [--out DIR]]",
		Short: "Make a certificate for the members of a cluster, or for their API",
		Long: `Print a new certificate and its key, as one PEM. Give the same file to every member
as --cluster-cert. Whoever has it can join the cluster, so keep it secret.

With --api, write api.pem and api.key instead, for --tls-cert and --tls-key. One pair
can serve all members. Clients trust api.pem as their --ca-cert; only api.key is secret.`,
		Example: `  (umask 077; portd keygen > cluster.pem)
  portd keygen --api 10.0.0.1,10.0.0.2,10.0.0.3,portd.internal --out /etc/portd`,
		Args: noArguments,
		PreRunE: func(command *cobra.Command, _ []string) (err error) {
			given = splitList(given)
			if len(given) == 0 && (command.Flags().Changed("api") || command.Flags().Changed("out")) {
				return errors.New("--api needs the names or addresses under which clients reach the members")
			}
			if dir == "" {
				return errors.New("--out is empty")
			}
			if hosts, err = auth.ParseAPIHosts(given); err != nil {
				return fmt.Errorf("--api: %w", err)
			}
			return nil
		},
		RunE: action(func(command *cobra.Command, _ []string) error {
			if len(given) > 0 {
				return writeAPICert(command.OutOrStdout(), hosts, dir)
			}
			certificate, err := auth.NewClusterCert()
			if err == nil {
				_, err = command.OutOrStdout().Write(certificate)
			}
			return err
		}),
	}
	command.Flags().StringSliceVar(&given, "api", nil, "make the API's certificate, for these `hosts`: names or IP addresses, comma-separated")
	command.Flags().StringVar(&dir, "out", ".", "`directory` for api.pem and api.key")
	return command
}

// writeAPICert writes both files or neither.
func writeAPICert(out io.Writer, hosts auth.APIHosts, dir string) error {
	certificate, key, err := auth.NewAPICert(hosts)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	certificatePath, keyPath := filepath.Join(dir, "api.pem"), filepath.Join(dir, "api.key")
	if err := createFile(keyPath, key); err != nil {
		return err
	}
	if err := createFile(certificatePath, certificate); err != nil {
		return errors.Join(err, os.Remove(keyPath))
	}
	_, err = fmt.Fprintf(out, "Wrote %s and %s.\n", certificatePath, keyPath)
	return err
}

// createFile writes a file that only its owner can read, and replaces none.
func createFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a member or a client may depend on it; remove it, or give another --out", path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
