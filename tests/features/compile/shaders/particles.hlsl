// Slow: a struct of 130 vectors goes in and out of two levels of calls, of which the last touches two members.
RWStructuredBuffer<float4> data : register(u0);
#define FOUR(step, k) step(k##a) step(k##b) step(k##c) step(k##d)
#define SIXTEEN(step, k) FOUR(step, k##a) FOUR(step, k##b) FOUR(step, k##c) FOUR(step, k##d)
#define ALL(step) SIXTEEN(step, A) SIXTEEN(step, B) SIXTEEN(step, C) SIXTEEN(step, D)

struct Swarm {
    float4 position, velocity;
#define MEMBER(k) float4 near##k, far##k;
    ALL(MEMBER)
};

#ifdef FIXED
void kick(inout float4 position, float4 velocity) { if (position.x < 9) position += velocity; }
void advance(inout float4 p, float4 velocity) { if (p.y > 0) kick(p, velocity); else kick(p, -velocity); }
#define ADVANCE(k) advance(s.position, s.velocity);
#else

void kick(inout Swarm s, float way) { if (s.position.x < 9) s.position += way * s.velocity; }
void advance(inout Swarm s) { if (s.position.y > 0) kick(s, 1); else kick(s, -1); }
#define ADVANCE(k) advance(s);
#endif
#define FILL(k) s.near##k = s.velocity *= 0.9; s.far##k = s.velocity += 0.1;
#define ADD(k) s.position = s.position * s.near##k + s.far##k;

[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    Swarm s;
    s.position = data[2 * id.x];
    s.velocity = data[2 * id.x + 1];
    ALL(FILL)
    ALL(ADVANCE)
    ALL(ADD)
    data[2 * id.x] = s.position;
}
