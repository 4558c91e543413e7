module orrery/tests/table

go 1.26.0

require (
	github.com/Azure/azure-sdk-for-go/sdk/azcore v1.24.1
	github.com/Azure/azure-sdk-for-go/sdk/data/aztables v1.4.1
)

require github.com/Azure/azure-sdk-for-go/sdk/internal v1.13.1 // indirect
