#include "control/endpoint.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstring>
#include <stdexcept>

namespace vkpulse {
namespace {

constexpr size_t kLongestPath = sizeof(sockaddr_un::sun_path) - 1;
constexpr size_t kLongestName = std::string_view("/4194304-99.sock").size();
constexpr int kMostNamesakes = 99;
constexpr int kPendingConnections = 16;

// Returns the socket, or -1 with errno set.
int open_socket(const std::string& path, int type, int (*use)(int, const sockaddr*, socklen_t)) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, kLongestPath);
    const int file = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (file < 0 || use(file, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return file;
    const int error = errno;
    close(file);
    errno = error;
    return -1;
}

void remove_if_dead(const std::string& path) {
    struct stat status{};
    if (lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return;
    // With the wrong type, a living socket gives another error, and its program notices nothing.
    if (const int file = open_socket(path, SOCK_DGRAM, connect); file >= 0) {
        close(file);
    } else if (errno == ECONNREFUSED) {
        unlink(path.c_str());
    }
}

// Programs that were killed leave their sockets behind, and a board has no controller to clear them away.
void sweep(const std::string& folder) {
    DIR* listing = opendir(folder.c_str());
    if (listing == nullptr) return;
    while (const dirent* entry = readdir(listing)) {
        const std::string_view name = entry->d_name;
        pid_t pid = 0;
        std::from_chars(name.begin(), name.end(), pid);
        if (pid > 0 && name.ends_with(".sock") && kill(pid, 0) != 0) remove_if_dead((folder + "/").append(name));
    }
    closedir(listing);
}

bool make_private(const std::string& folder) {
    if (folder.size() + kLongestName > kLongestPath) return false;
    mkdir(folder.c_str(), S_IRWXU);
    struct stat status{};
    return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

socklen_t size_of(int family) {
    return family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
}

// IPv4 where there are both.
void prefer(std::optional<sockaddr_storage>& chosen, const sockaddr* address) {
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return;
    if (chosen && (chosen->ss_family == AF_INET || address->sa_family != AF_INET)) return;
    std::memcpy(&chosen.emplace(), address, size_of(address->sa_family));
}

std::optional<sockaddr_storage> address_of_host(const std::string& host, int flags) {
    const addrinfo hints{.ai_flags = flags, .ai_socktype = SOCK_STREAM};
    std::optional<sockaddr_storage> chosen;
    if (addrinfo* found = nullptr; getaddrinfo(host.c_str(), nullptr, &hints, &found) == 0) {
        for (const addrinfo* one = found; one != nullptr; one = one->ai_next) prefer(chosen, one->ai_addr);
        freeaddrinfo(found);
    }
    return chosen;
}

std::optional<sockaddr_storage> address_of_interface(const std::string& name) {
    ifaddrs* interfaces = nullptr;
    if (getifaddrs(&interfaces) != 0)
        throw std::runtime_error("the network's interfaces cannot be listed; allow AF_NETLINK, or give an address");
    std::optional<sockaddr_storage> chosen;
    for (const ifaddrs* one = interfaces; one != nullptr; one = one->ifa_next) {
        if (one->ifa_name == name) prefer(chosen, one->ifa_addr);
    }
    freeifaddrs(interfaces);
    return chosen;
}

}  // namespace

std::optional<TcpEndpoint> TcpEndpoint::parse(const std::string& endpoint) {
    constexpr std::string_view kScheme = "tcp://";
    if (!endpoint.starts_with(kScheme)) return std::nullopt;
    const size_t colon = endpoint.rfind(':');
    const std::string_view digits = std::string_view(endpoint).substr(colon + 1);
    uint16_t port = 0;
    if (std::from_chars(digits.begin(), digits.end(), port).ptr != digits.end() || port == 0) {
        throw std::runtime_error("it needs a port, as in tcp://127.0.0.1:7733");
    }
    std::string host = endpoint.substr(kScheme.size(), colon - kScheme.size());
    if (host == "localhost") host = "127.0.0.1";
    if (host == "*") host = "0.0.0.0";
    if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
    std::optional address = address_of_host(host, AI_NUMERICHOST);
    if (!address) address = address_of_interface(host);
    if (!address) address = address_of_host(host, 0);
    if (!address) throw std::runtime_error("no interface or host has that name; give an address");
    // Both families have the port in the same place.
    reinterpret_cast<sockaddr_in&>(*address).sin_port = htons(port);
    return TcpEndpoint{*address};
}

bool TcpEndpoint::is_loopback() const {
    if (address.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr);
    return ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

int TcpEndpoint::listen() const {
    const int file = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (file < 0) throw std::runtime_error(std::strerror(errno));
    const int on = 1;
    const int off = 0;
    setsockopt(file, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (address.ss_family == AF_INET6) setsockopt(file, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    if (bind(file, reinterpret_cast<const sockaddr*>(&address), size_of(address.ss_family)) != 0 ||
        ::listen(file, kPendingConnections) != 0) {
        const int error = errno;
        close(file);
        throw std::runtime_error(std::strerror(error));
    }
    return file;
}

std::optional<SocketFile> SocketFile::create(const std::string& path) {
    if (path.size() > kLongestPath) throw std::runtime_error("a socket's path can have at most 107 bytes");
    remove_if_dead(path);
    struct stat status{};
    const int file = open_socket(path, SOCK_STREAM, bind);
    if (file < 0) {
        if (errno != EADDRINUSE) throw std::runtime_error(std::strerror(errno));
        if (lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) return std::nullopt;
        throw std::runtime_error("a file that is no socket has that name; choose another");
    }
    // Nobody can connect before it listens.
    if (chmod(path.c_str(), S_IRUSR | S_IWUSR) != 0 || lstat(path.c_str(), &status) != 0 ||
        listen(file, kPendingConnections) != 0) {
        const int error = errno;
        close(file);
        unlink(path.c_str());
        throw std::runtime_error(std::strerror(error));
    }
    return SocketFile{path, file, status.st_ino};
}

SocketFile SocketFile::create_default(const std::string& runtime_folder) {
    std::string folder = runtime_folder + "/vkpulse";
    if (!runtime_folder.starts_with('/') || !make_private(folder)) folder = "/tmp/vkpulse-" + std::to_string(geteuid());
    if (!make_private(folder)) {
        throw std::runtime_error(folder + " is not a folder private to this user; remove it, or set VKPULSE_LISTEN");
    }
    sweep(folder);
    // Containers that share the folder have the same process ids.
    const std::string stem = folder + "/" + std::to_string(getpid());
    for (int number = 1; number <= kMostNamesakes; ++number) {
        std::string path = stem;
        if (number > 1) path.append("-").append(std::to_string(number));
        if (auto created = create(path + ".sock")) return *created;
    }
    throw std::runtime_error("too many programs share " + folder + "; set VKPULSE_LISTEN");
}

void SocketFile::remove() {
    struct stat status{};
    if (inode != 0 && lstat(path.c_str(), &status) == 0 && status.st_ino == inode) unlink(path.c_str());
    inode = 0;
}

}  // namespace vkpulse
