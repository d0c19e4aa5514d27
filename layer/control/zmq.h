// The part of ZeroMQ's C interface that the layer uses, loaded at run time. A test compares it with zmq.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace vkpulse::zmq {

inline constexpr int kPair = 0;
inline constexpr int kRep = 4;
inline constexpr int kRouter = 6;

inline constexpr int kRcvmore = 13;
inline constexpr int kFd = 14;
inline constexpr int kLinger = 17;
inline constexpr int kMaxmsgsize = 22;
inline constexpr int kSndhwm = 23;
inline constexpr int kRcvhwm = 24;
inline constexpr int kRouterMandatory = 33;
inline constexpr int kTcpKeepalive = 34;
inline constexpr int kTcpKeepaliveIdle = 36;
inline constexpr int kCurveServer = 47;
inline constexpr int kCurveSecretkey = 49;
inline constexpr int kZapDomain = 55;
inline constexpr int kHandshakeIvl = 66;
inline constexpr int kUseFd = 89;

inline constexpr int kDontwait = 1;
inline constexpr int kSndmore = 2;
inline constexpr short kPollin = 1;
inline constexpr int kEventAccepted = 0x20;
inline constexpr int kEventDisconnected = 0x200;

struct PollItem {
    void* socket;
    int fd;
    short events;
    short revents;
};

struct Library {
    // The program's own copy, else the one at `path`, else the system's. Throws std::runtime_error.
    static Library load(const std::string& path);

    void* (*ctx_new)();
    int (*ctx_term)(void*);
    void* (*socket)(void*, int);
    int (*close)(void*);
    int (*setsockopt)(void*, int, const void*, size_t);
    int (*getsockopt)(void*, int, void*, size_t*);
    int (*bind)(void*, const char*);
    int (*connect)(void*, const char*);
    int (*socket_monitor)(void*, const char*, int);
    int (*send)(void*, const void*, size_t, int);
    int (*recv)(void*, void*, size_t, int);
    int (*poll)(PollItem*, int, long);
    char* (*z85_encode)(char*, const uint8_t*, size_t);
    const char* (*strerror)(int);
    int (*has)(const char*);
};

// Setting one up throws std::runtime_error; using it never waits.
class Socket {
  public:
    Socket(const Library& library, void* context, int type);
    ~Socket() { library_.close(handle_); }
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;

    void set(int option, int value);
    void set(int option, std::string_view bytes);
    void bind(const std::string& endpoint);
    void connect(const char* endpoint);
    void monitor(const char* endpoint, int events);
    void stop_monitoring() { library_.socket_monitor(handle_, nullptr, 0); }

    // Returns 0 or an errno.
    int send(std::initializer_list<std::string_view> frames);

    // No frames if nothing waits. Those beyond the first few are left out.
    std::vector<std::string> receive();

    [[nodiscard]] PollItem readable() const { return {handle_, 0, kPollin, 0}; }
    // It becomes readable when there is news since the socket was last used.
    [[nodiscard]] int descriptor() const;

  private:
    void check(bool succeeded) const;

    const Library& library_;
    void* handle_;
    std::string buffer_;
};

}  // namespace vkpulse::zmq
