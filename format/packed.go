package format

// packedTypes have no constants; parsers find them with DTypeNamed.
var packedTypes = []dtypeInfo{
	{"float4_e2m1fn", KindPacked, 2, 1},
	{"float6_e2m3fn", KindPacked, 4, 3},
	{"float6_e3m2fn", KindPacked, 4, 3},
	{"q4_0", KindPacked, 32, 18},
}
