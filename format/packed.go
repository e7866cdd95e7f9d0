package format

// packedTypes have no constants; parsers find them with DTypeNamed.
var packedTypes = []dtypeInfo{
	{"float4_e2m1fn", KindPacked, 2, 1},
	{"float6_e2m3fn", KindPacked, 4, 3},
	{"float6_e3m2fn", KindPacked, 4, 3},

	// In these the first element of a byte has its lowest bits.
	{"int4", KindPacked, 2, 1},
	{"uint4", KindPacked, 2, 1},
	{"int2", KindPacked, 4, 1},
	{"uint2", KindPacked, 4, 1},
	// GGUF's quantized types.
	{"q1_0", KindPacked, 128, 18},
	{"q2_0", KindPacked, 64, 18},
	{"q4_0", KindPacked, 32, 18},
	{"q4_1", KindPacked, 32, 20},
	{"q5_0", KindPacked, 32, 22},
	{"q5_1", KindPacked, 32, 24},
	{"q8_0", KindPacked, 32, 34},
	{"q8_1", KindPacked, 32, 36},
	{"q2_k", KindPacked, 256, 84},
	{"q3_k", KindPacked, 256, 110},
	{"q4_k", KindPacked, 256, 144},
	{"q5_k", KindPacked, 256, 176},
	{"q6_k", KindPacked, 256, 210},
	{"q8_k", KindPacked, 256, 292},
	{"iq1_s", KindPacked, 256, 50},
	{"iq1_m", KindPacked, 256, 56},
	{"iq2_xxs", KindPacked, 256, 66},
	{"iq2_xs", KindPacked, 256, 74},
	{"iq2_s", KindPacked, 256, 82},
	{"iq3_xxs", KindPacked, 256, 98},
	{"iq3_s", KindPacked, 256, 110},
	{"iq4_nl", KindPacked, 32, 18},
	{"iq4_xs", KindPacked, 256, 136},
	{"tq1_0", KindPacked, 256, 54},
	{"tq2_0", KindPacked, 256, 66},
	{"mxfp4", KindPacked, 32, 17},
	{"nvfp4", KindPacked, 64, 36},
	// Other layouts that GGUF files have under the numbers of q2_0 and q8_1.
	{"q2_0_g128", KindPacked, 128, 34},
	{"q8_1_f32", KindPacked, 32, 40},
}
