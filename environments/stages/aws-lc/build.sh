sh -eu programs.sh "$STAGES/aws-lc/library" aws-lc
