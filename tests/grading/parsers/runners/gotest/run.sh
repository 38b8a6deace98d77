go test -v -vet=off -count=1 .
