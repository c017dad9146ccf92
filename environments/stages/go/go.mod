module pqlab/probe

go 1.27
